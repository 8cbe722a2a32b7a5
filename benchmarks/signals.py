"""Measures the datasets of signals. The results are in docs/measurements.md.

python benchmarks/signals.py undefended ravdess --encoder cnn
python benchmarks/signals.py retraining
"""

import argparse
from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from veilbench.core.spec import RunSpec
from veilbench.core.target import Task
from veilbench.datasets.motion import MotionSense
from veilbench.evaluation.cross_validation import CrossValidation
from veilbench.runner.resolve import loader_of, resolve
from veilbench.stats.arrays import number_by_appearance

GAN_SETTINGS = [{"size": size, "alpha": alpha} for size in (32, 4) for alpha in (0.9, 0.5)]


def undefended(name, encoder, folds):
    """Prints each task's score, and how often a person is named from one row and from a bag."""
    spec = RunSpec("none", dataset=name, encoder=encoder, folds=folds)
    data = loader_of(spec).load()
    found = CrossValidation(data, resolve(spec)).undefended
    for task in data.tasks:
        print(f"{name} {task.name}: {task.metric} {found.utility[task.name].value:.3f}")
    row, bag = found.leakage["person"], found.leakage["person"].whole_person
    for title, score in (("one row", row), (f"{bag.rows} rows", bag)):
        print(
            f"{name} person from {title}: MAP@5 {score.value:.3f} ({score.low:.3f} to "
            f"{score.high:.3f}), top-1 {score.also['top-1']:.3f}",
            flush=True,
        )


def moving_activities():
    """Returns MotionSense as Malekzadeh et al. use it: four activities, which are the task."""
    data = MotionSense().load()
    data = data.narrowed(np.flatnonzero(data.tasks[0].values > 0))
    return replace(data, tasks=(Task.of("activity", number_by_appearance(data.tasks[1].values)),))


def accuracies_without_retraining(cv, classifiers, defense):
    """Applies each fold's classifiers of undefended rows to the release, and averages the folds.

    They cannot read the release itself, so a linear decoder maps it back to a summary, as the
    decoder of an autoencoder would. It is fitted on the defense's rows, without labels.
    """
    found = []
    for fold, (split, release) in enumerate(zip(cv.splits, cv.fit(defense), strict=True)):
        rows = cv.encoded(fold)
        if release.encode:
            released = release.apply(cv.dataset.inputs, np.random.default_rng(0))
            rows = Ridge().fit(released[split.defense], rows[split.defense]).predict(released)
        test = split.test
        found.append([each.score(rows[test], labels[test]) for each, labels in classifiers[fold]])
    return np.mean(found, axis=0)


def retraining(folds):
    """Scores gan by classifiers that were trained on undefended rows, and by fresh ones."""
    data = moving_activities()
    cv = CrossValidation(data, resolve(RunSpec("none", folds=folds), "signal"))

    def trained(fold, labels):
        known = cv.splits[fold].known
        model = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=1000))
        return model.fit(cv.encoded(fold)[known], labels[known]), labels

    targets = data.tasks[0].values, data.person
    classifiers = [[trained(fold, labels) for labels in targets] for fold in range(folds)]
    for name, settings in [("none", {}), *(("gan", each) for each in GAN_SETTINGS)]:
        defense = resolve(RunSpec(name, settings=settings), "signal").defense
        activity, person = accuracies_without_retraining(cv, classifiers, defense)
        fresh = cv.examine(defense)
        leak = fresh.leakage["person"]
        print(
            f"{name} {settings}: not retrained, activity {activity:.1%} and person {person:.1%}; "
            f"fresh, activity {fresh.utility['activity'].value:.1%}, person "
            f"{leak.also['top-1']:.1%}, and {leak.whole_person.also['top-1']:.1%} from "
            f"{leak.whole_person.rows} rows",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=["undefended", "retraining"])
    parser.add_argument("datasets", nargs="*", default=["motionsense", "mitbih", "ravdess"])
    parser.add_argument("--encoder")
    parser.add_argument("--folds", type=int, default=5)
    options = parser.parse_args()
    if options.measurement == "retraining":
        retraining(options.folds)
    else:
        for dataset in options.datasets:
            undefended(dataset, options.encoder, options.folds)
