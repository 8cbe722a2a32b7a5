"""Records with chosen scores. Leakage runs from 0.1 to 0.5, and utility from 0.5 to 0.7."""

from pathlib import Path

from veilbench.core.record import Attention, Estimate, Pairing
from veilbench.io import store

FIXTURE = Path(__file__).parent.parent / "fixtures/record-format-1.json"


def _set(score, test, validation, margin):
    with_score(score, test, margin)
    score.validation = Estimate(value=validation, low=validation - margin, high=validation + margin)


def made(
    defense, kept, leak, val_kept=None, val_leak=None, margin=0.02, dataset="course", **settings
):
    """`kept`, `leak` and `margin` are shares, and validation rows agree unless told otherwise."""
    record = store.load(FIXTURE)
    secret, task = record.leakage["student"], record.utility["cfa"]
    val_kept, val_leak = (t if v is None else v for v, t in ((val_kept, kept), (val_leak, leak)))
    secret.chance, secret.label_only = 0.05, 0.1
    for key, value in (("chance", 0.05), ("label_only", 0.1), ("undefended", 0.5)):
        _set(secret.baselines[key], value, value, 0.01)
    for key, value in (("chance", 0.5), ("undefended", 0.7)):
        _set(task.baselines[key], value, value, 0.01)
    _set(secret, 0.1 + 0.4 * leak, 0.1 + 0.4 * val_leak, 0.4 * margin)
    _set(task, 0.5 + 0.2 * kept, 0.5 + 0.2 * val_kept, 0.2 * margin)
    record.dataset.name, record.dataset.simulated = dataset, False
    record.defense.name, record.defense.settings = defense, settings
    record.set_cautions([])
    record.attention = Attention(by_position=[0.3, 0.7], rows=[30, 30], by_tenth=[0.1] * 10)
    record.command = f"bench run --defense {defense}"
    return record


def paired(score, own, undefended, by_fold=None, units=10**6):
    """Gives a task or a secret these sums by bucket. Its floor is exact."""
    others = [(each, undefended * (key == "undefended")) for key, each in score.baselines.items()]
    for each, sums in [(score, own), *others]:
        folds = [each.value] * (1 if by_fold is None else len(by_fold))
        folds = list(by_fold) if each is score and by_fold is not None else folds
        found = Pairing(sums=[round(e / Pairing.STEP) for e in sums], by_fold=folds, units=units)
        each.pairing = {"test": found, "validation": found}
    return score


def save_all(folder, *records):
    folder.mkdir(exist_ok=True)
    for number, record in enumerate(records):
        (folder / f"{number}.json").write_text(record.to_json())


def with_score(score, value, margin):
    score.value, score.low, score.high = value, value - margin, value + margin
    if hasattr(score, "validation"):
        score.validation = Estimate(value=value, low=score.low, high=score.high)
    return score


def answering(request):
    """A record of that cell, with the fixture's scores."""
    record, cell, loader = store.load(FIXTURE), request.cell(), request.loader()
    record.dataset.name = loader.name
    record.dataset.settings = loader.changed_settings
    record.encoder.name, record.defense.name = cell.encoder.title, cell.defense.name
    record.encoder.settings = cell.encoder.model_dump(mode="json")
    record.defense.settings = cell.defense.model_dump(mode="json")
    record.attacks = [attacker.name for attacker in cell.attackers]
    record.protocol, record.command = cell.protocol, cell.command
    record.folds, record.seed = cell.folds, cell.seed
    return record
