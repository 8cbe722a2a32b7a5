"""Made-up records with chosen scores, for tests of reports. Nothing is trained to make them."""

from veilbench.core.record import (
    AtRisk,
    Contents,
    Estimate,
    Leakage,
    Proof,
    ProtectRecord,
    Record,
    SideChannel,
    Utility,
    WholePerson,
    warning_keys,
)
from veilbench.core.spec import FileSpec
from veilbench.report.audit import FileReport
from veilbench.report.gate import Limits, judge
from veilbench.report.html_report import hashed_files
from veilbench.report.next_steps import next_steps

NOBODY_AT_RISK = AtRisk(share=0, people=0, among=1000, boldest_right=0.52, boldest_blindly=0.5)


def interval(value, margin=0.02):
    return {"value": value, "low": max(value - margin, 0), "high": min(value + margin, 1)}


def estimate(value, margin=0.02):
    return Estimate(**interval(value, margin))


def whole_person(value, margin=0.02):
    return WholePerson(**interval(value, margin), chance=0.5, rows=8, attack="linear")


def side_channel(value, margin=0.02, **keys):
    return SideChannel(**interval(value, margin), chance=0.5, **keys)


def leak(value=0.5, margin=0.02, undefended=None, label_only=0.5, baselines=(), **keys):
    """Returns the leakage of a secret with two classes. `keys` replace its own."""
    own_baselines = {
        "chance": interval(0.5),
        "label_only": interval(label_only),
        "undefended": interval(value if undefended is None else undefended),
    }
    content = interval(value, margin) | {
        "goal": "attribute",
        "metric": "auc",
        "chance": 0.5,
        "label_only": label_only,
        "attack": "linear",
        "by_attack": {"linear": value},
        "baselines": own_baselines | dict(baselines),
        "at_risk": NOBODY_AT_RISK,
    }
    return Leakage(**content | keys)


def utility(value=0.9, undefended=0.9, **keys):
    baselines = {"chance": interval(0.5), "undefended": interval(undefended)}
    content = {"goal": "task", "metric": "auc", "chance": 0.5, "baselines": baselines}
    return Utility(**interval(value) | content | keys)


def audit(sex=None, limit=None, warnings=(), spec=(), cls=Record, **keys):
    """Returns an audit of 1,000 people, whose secret `sex` has this leakage, with its verdict.

    `spec` replaces fields of its specification, and `keys` replace the record's own.
    """
    roles = {"file": "rows.csv", "secrets": ["sex"], "tasks": ["passed"], "person": "id"}
    spec = FileSpec(**roles | {"fail_above": limit} | dict(spec))
    data = {"name": "rows.csv", "rows": 8000, "people": 1000, "simulated": False, "sha256": "abc"}
    content = {
        "status": "ok",
        "protocol": "strict",
        "spec": spec,
        "command": spec.command,
        "dataset": data,
        "encoder": {"name": "mlp"},
        "defense": {"name": "none"},
        "attacks": ["linear"],
        "folds": 5,
        "seed": 0,
        "utility": {"passed": utility()},
        "leakage": {"sex": sex or leak()},
        "features": ["a", "b", "c"],
        "seconds": {},
        "key": "",
        "code_sha256": "",
        "device": "cpu",
        "versions": {"veilbench": "0.0"},
        "created": "2026-01-02T03:04:05+00:00",
    }
    record = cls(**content | warning_keys(warnings) | keys)
    return record.model_copy(update={"verdict": judge(record, Limits.of_spec(spec))})


def proved(ceiling):
    """Returns the keys of a leakage that has this ceiling."""
    return {"ceiling": ceiling, "proof": Proof(rows=1000, values=12, any_class=ceiling)}


def protect(trial, limit=None, written=None, unseen=None, spec=(), **keys):
    """Returns a protect with these leakages: on new rows, as written, and on the rows kept out."""
    contents = Contents(
        description="Releases a prediction of the task.",
        rows=8000 if written else 3200,
        input_rows=8000,
        released_columns=1,
    )
    own = {
        "defense": {"name": "made"},
        "utility": {"passed": utility(0.86)},
        "fitted_rows": written and audit(written),
        "unseen_rows": unseen and audit(unseen),
        "contents": contents,
    }
    spec = {"action": "protect", "defense": "made", "output": "out.csv"} | dict(spec)
    return audit(trial, limit, spec=spec, cls=ProtectRecord, **own | keys)


def groups(columns, unique, **keys):
    counts = {"unique_people": unique, "unique_together": unique, "smallest_group": 1}
    shape = {"columns": columns, "rows": 8000, "people": 1000, "unique": unique / 1000}
    return shape | counts | keys


def report_of(record, inversion=None):
    return FileReport(record, hashed_files(record, ["rows.csv"]), next_steps(record), inversion)


def leaking_beside_the_rows(limit=0.7):
    """Returns an audit in which one row tells nothing, and the ids and whole people tell much."""
    channels = {
        "person_id": side_channel(0.99, columns=["id"]),
        "task_columns": side_channel(0.51, columns=["passed"]),
        "row_order": side_channel(0.5),
        "whole_file": side_channel(0.99, whole_person=whole_person(0.99)),
    }
    sex = leak(whole_person=whole_person(0.9), side_channels=channels, no_ceiling="many-values")
    return audit(sex, limit)
