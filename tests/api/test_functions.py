import numpy as np
import pytest
import sklearn
import torch
from made_tables import people
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import veilbench

QUICK = {"attack": "linear", "folds": 1}


class Halve(veilbench.Defense):
    name = "halve"
    by: float = 2

    def fit(self, rows):
        return lambda values, rng: values / self.by


def test_run_and_sweep_give_the_same_records_as_dicts(small_course, home):
    one = veilbench.run(Halve, settings={"by": 3}, **QUICK)
    assert not (home / "results").exists()
    both = veilbench.sweep(
        [Halve, "none"], settings={"by": [3]}, seed=np.arange(1), jobs=1, **QUICK
    )
    assert [each["defense"]["name"] for each in both] == ["halve", "none"]
    assert (both[0]["key"], both[0]["leakage"]) == (one["key"], one["leakage"])
    assert f"{one['leakage']['student']['value']:.3f}" in str(both[0])
    one.save_report("run.html")
    assert one._repr_html_() in (home / "run.html").read_text("utf-8")
    with pytest.raises(ValueError, match="'gan'"):
        veilbench.run("gna")
    with pytest.raises(ValueError, match="`encoder`"):
        veilbench.run("gan", encoder=3)


def test_audit_takes_numpy_pandas_and_torch_alike():
    frame = people()
    values, codes = frame[list("abcd")].to_numpy(copy=True), (frame.gender == "Weiblich").to_numpy()
    records = [
        veilbench.audit(frame, "gender", task="passed", **QUICK),
        veilbench.audit(frame, frame.gender, frame.passed, **QUICK),
        veilbench.audit(values, {"gender": list(frame.gender)}, frame.passed.to_numpy(), **QUICK),
        veilbench.audit(
            torch.tensor(values, requires_grad=True),
            {"gender": torch.tensor(codes)},
            frame.passed,
            **QUICK,
        ),
    ]
    (value,) = {record["leakage"]["gender"]["value"] for record in records}
    assert 0.8 < value < 0.99
    with pytest.raises(ValueError, match="row for row"):
        veilbench.audit(values, codes[1:])


def test_the_same_values_as_secret_and_person_mean_re_identification():
    who = np.arange(300) % 10
    record = veilbench.audit(
        people().iloc[:, :4].add(9 * who, axis=0), who, person=who + 0, **QUICK
    )
    assert record["leakage"]["secret"]["metric"] == "map@5"


def test_the_transformer_hides_the_secret_in_a_pipeline():
    frame = people(1500)
    values, secret = frame[list("abcd")], frame.gender
    pipeline = make_pipeline(StandardScaler(), veilbench.Protector("leace"), LogisticRegression())
    pipeline.fit(values, frame.passed, protector__sensitive_features=secret)
    assert pipeline.score(values, frame.passed) > 0.8
    hidden = pipeline[:-1].transform(values)
    probe = LogisticRegression().fit(hidden, secret).decision_function(hidden)
    assert roc_auc_score(secret, probe) < 0.55
    with sklearn.config_context(enable_metadata_routing=True):
        params = {"sensitive_features": secret}
        assert cross_val_score(pipeline, values, frame.passed, params=params, cv=2).min() > 0.8


@pytest.mark.real_noise
def test_the_transformers_noise_is_never_seeded_and_its_mistakes_are_named():
    frame = people()[list("abcd")]
    fitted = (
        veilbench.Protector("laplace", {"epsilon": 5}, 0).set_output(transform="pandas").fit(frame)
    )
    assert list(fitted.transform(frame)) == list("abcd")
    assert not fitted.transform(frame).equals(fitted.transform(frame))
    with pytest.raises(ValueError, match="told of none"):
        veilbench.Protector("leace").fit(frame)
    with pytest.raises(ValueError, match="needs 4 numbers"):
        veilbench.Protector("none").fit(np.eye(4)).transform(np.eye(3))


def test_a_derived_label_hides_no_column_and_text_must_be_named():
    frame = people()[["a", "b"]]
    assert veilbench.audit(frame, frame.a > 1, **QUICK)["leakage"]["a (secret)"]["value"] > 0.99
    with pytest.raises(ValueError, match="Name the column of text"):
        veilbench.audit(people(), "gender", text=True)


def test_whole_numbers_are_classes_to_the_transformer():
    group = np.arange(600) % 20
    values = np.random.default_rng(0).normal(size=(600, 30)) + 5 * np.eye(30)[group]
    hidden = veilbench.Protector("leace").fit_transform(values, sensitive_features=group)
    assert np.ptp([hidden[group == each].mean(axis=0) for each in range(20)], axis=0).max() < 1e-6


@pytest.mark.slow
def test_a_class_without_a_file_never_meets_old_records(small_course, home):
    cell = type("Cell", (Halve,), {"__module__": "notebook", "name": "cell"})
    first, second = (veilbench.sweep(cell, jobs=1, **QUICK)[0]["key"] for _ in range(2))
    assert first != second


class Nearest(veilbench.Attacker):
    name = "nearest"

    def fit(self, lesson):
        means = np.array(
            [lesson.values[lesson.answers == n].mean(0) for n in range(lesson.classes)]
        )
        return lambda values: values @ means.T - (means**2).sum(axis=1) / 2


class People(veilbench.Data):
    name = "people"

    def rows(self):
        return {"data": people(), "secret": "gender", "task": "passed"}


def test_an_attacker_and_a_dataset_may_be_given_as_classes(home):
    records = [
        veilbench.run("none", attack=Nearest, dataset=People, folds=1),
        *veilbench.sweep("none", Nearest, dataset=People, folds=1, jobs=1),
        veilbench.audit(people(), "gender", "passed", attack=[Nearest, "linear"], folds=1),
    ]
    (found,) = {record["leakage"]["gender"]["by_attack"]["nearest"] for record in records}
    assert found > 0.8
    assert records[0]["spec"]["attacks"] == [f"{__name__}:Nearest"]
    with pytest.raises(ValueError, match="Nearest"):
        veilbench.run("none", attack=Nearest(), dataset=People)
