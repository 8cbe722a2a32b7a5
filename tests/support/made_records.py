"""Records with chosen scores. Leakage runs from 0.1 to 0.5, and utility from 0.5 to 0.7.

Records are frozen, so every function here returns a changed copy.
"""

from functools import cache
from pathlib import Path

from veilbench.core.record import Attention, Estimate, Pairing, Proof, WholePerson, warning_keys
from veilbench.core.spec import RunSpec, ScoreSpec
from veilbench.io import store
from veilbench.runner.resolve import loader_of, resolve

FIXTURE = Path(__file__).parent.parent / "fixtures/record-format-1.json"
STUDENT = "leakage.student"


def changed(part, updates=None, **fields):
    """Copies a record or a part of one. `updates` is keyed by paths such as `dataset.name`."""
    for path, value in {**(updates or {}), **fields}.items():
        part = _with_value(part, path.split("."), value)
    return part


def _with_value(part, path, value):
    if not path:
        return value
    key, *rest = path
    if isinstance(part, dict):
        return part | {key: _with_value(part.get(key), rest, value)}
    return part.model_copy(update={key: _with_value(getattr(part, key, None), rest, value)})


def estimate(value, margin):
    return Estimate(value=value, low=value - margin, high=value + margin)


def with_score(score, value, margin, validation=None):
    """Sets a score and its interval. Validation rows agree unless their value is given."""
    score = changed(score, dict(estimate(value, margin)))
    if "validation" not in type(score).model_fields:
        return score
    return changed(score, validation=estimate(value if validation is None else validation, margin))


def _with_baselines(score, **values):
    baselines = {key: with_score(score.baselines[key], values[key], 0.01) for key in values}
    return changed(score, baselines=baselines)


def with_spec(record, spec):
    return changed(record, spec=spec, command=spec.command)


def with_warnings(record, *warnings):
    return changed(record, warning_keys(warnings))


@cache
def _fixture():
    return store.load(FIXTURE)


def made(
    defense, kept, leak, val_kept=None, val_leak=None, margin=0.02, dataset="course", **settings
):
    """Makes a record. `kept`, `leak`, `margin` and the values on validation rows are shares."""
    record = _fixture()
    val_kept = kept if val_kept is None else val_kept
    val_leak = leak if val_leak is None else val_leak
    secret = _with_baselines(record.leakage["student"], chance=0.05, label_only=0.1, undefended=0.5)
    secret = with_score(secret, 0.1 + 0.4 * leak, 0.4 * margin, 0.1 + 0.4 * val_leak)
    task = _with_baselines(record.utility["cfa"], chance=0.5, undefended=0.7)
    updates = {
        "leakage.student": changed(secret, chance=0.05, label_only=0.1),
        "utility.cfa": with_score(task, 0.5 + 0.2 * kept, 0.2 * margin, 0.5 + 0.2 * val_kept),
        "dataset.name": dataset,
        "dataset.simulated": False,
        "defense.name": defense,
        "defense.settings": settings,
        "attention": Attention(by_position=[0.3, 0.7], rows=[30, 30], by_tenth=[0.1] * 10),
    }
    return with_spec(changed(record, updates), RunSpec(defense))


def bags(value, margin=0.01, validation=None, **more):
    on_validation = estimate(value if validation is None else validation, margin)
    keys = {"chance": 0.05, "rows": 14, "attack": "summaries", "by_attack": {"summaries": value}}
    return WholePerson(**dict(estimate(value, margin)), validation=on_validation, **keys, **more)


def general(name, unseen, row, whole, val_whole=None, ceiling=None, named=0.5, **settings):
    """Makes a record from shares of the general track, on which 0% is chance, or 0.05.

    Undefended, a row scores 0.5 and a whole person 0.85. The label alone gives 0.1 and 0.45.
    """
    record = made(name, named, (0.45 * row - 0.05) / 0.4, **settings)
    task = changed(record.utility["cfa"], unseen=True)
    on_validation = None if val_whole is None else 0.05 + 0.8 * val_whole
    updates = {
        "utility.completed": with_score(task, 0.5 + 0.2 * (unseen + 0.1), 0.002),
        "utility.paused": with_score(task, 0.5 + 0.2 * (unseen - 0.1), 0.002),
        f"{STUDENT}.pooled": {},
        f"{STUDENT}.whole_person": bags(0.05 + 0.8 * whole, 0.01, on_validation, ceiling=ceiling),
        f"{STUDENT}.baselines.chance.whole_person": bags(0.05),
        f"{STUDENT}.baselines.label_only.whole_person": bags(0.45),
        f"{STUDENT}.baselines.undefended.whole_person": bags(0.85),
    }
    return changed(record, updates)


def with_secret(record, name, leak, margin=0.02):
    """Adds a second secret, with this leak share."""
    secret = made("any", 1, leak, margin=margin).leakage["student"]
    return changed(record, {f"leakage.{name}": secret})


def with_ceiling(record, share, margin=0.0):
    ceiling = 0.1 + 0.4 * share
    proof = Proof(rows=1000, values=8, any_class=ceiling, margin=margin)
    return changed(record, {"leakage.student.ceiling": ceiling, "leakage.student.proof": proof})


def as_external(record, folder="out", attacks=("all",)):
    """Makes it a record of `bench score`."""
    spec = ScoreSpec(folder, record.defense.name, attacks)
    return with_spec(changed(record, {"defense.made_outside": True}), spec)


def paired(score, own, undefended, by_fold=None, units=10**6):
    """Gives a task or a secret these influence values by bucket. Its floor has no noise."""
    folds = 1 if by_fold is None else len(by_fold)

    def with_pairing(part, sums, values):
        steps = [round(each / Pairing.STEP) for each in sums]
        pairing = Pairing(sums=steps, by_fold=list(values), units=units)
        return changed(part, pairing={"test": pairing, "validation": pairing})

    baselines = {
        key: with_pairing(
            each, undefended if key == "undefended" else 0 * undefended, [each.value] * folds
        )
        for key, each in score.baselines.items()
    }
    score = with_pairing(score, own, [score.value] if by_fold is None else by_fold)
    return changed(score, baselines=baselines)


def save_all(folder, *records):
    folder.mkdir(exist_ok=True)
    for number, record in enumerate(records):
        (folder / f"{number}.json").write_text(record.to_json())


def record_of(spec):
    """Makes a record that states this run, and has the fixture's scores."""
    run, loader = resolve(spec), loader_of(spec)
    updates = {
        "dataset.name": loader.name,
        "dataset.settings": loader.changed_settings,
        "encoder.name": run.encoder.title,
        "encoder.settings": run.encoder.model_dump(mode="json"),
        "defense.name": run.defense.name,
        "defense.settings": run.defense.model_dump(mode="json"),
        "attacks": [attacker.name for attacker in run.attackers],
        "protocol": run.protocol,
        "folds": run.folds,
        "seed": run.seed,
    }
    return with_spec(changed(_fixture(), updates), run.spec)
