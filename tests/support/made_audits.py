"""Made-up records with chosen scores, for tests of reports. Nothing is trained to make them."""

from veilbench.core.record import (
    AtRisk,
    Estimate,
    Leakage,
    Record,
    SideChannel,
    Utility,
    WholePerson,
    warning_keys,
)
from veilbench.core.spec import FileSpec
from veilbench.report.gate import Limits, judge

NOBODY_AT_RISK = AtRisk(share=0, people=0, among=1000, boldest_right=0.52, boldest_blindly=0.5)


def interval(value, margin=0.02):
    return {"value": value, "low": max(value - margin, 0), "high": min(value + margin, 1)}


def estimate(value, margin=0.02):
    return Estimate(**interval(value, margin))


def whole_person(value, margin=0.02):
    return WholePerson(**interval(value, margin), chance=0.5, rows=8, attack="linear")


def side_channel(value, margin=0.02, **keys):
    return SideChannel(**interval(value, margin), chance=0.5, **keys)


def measured(value, margin=0.02):
    return interval(value, margin) | {"also": {"balanced_accuracy": 0.5 + 0.8 * (value - 0.5)}}


def leak(value=0.5, margin=0.02, undefended=None, label_only=0.5, baselines=(), **keys):
    """Returns the leakage of a secret with two classes. `keys` replace its own."""
    own_baselines = {
        "chance": measured(0.5),
        "label_only": measured(label_only),
        "undefended": measured(value if undefended is None else undefended),
    }
    content = measured(value, margin) | {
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
    baselines = {"chance": measured(0.5), "undefended": measured(undefended)}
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
