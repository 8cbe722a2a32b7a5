"""Made-up records of `bench audit` and `bench protect`, with one for each kind of outcome."""

from made_audits import (
    audit,
    estimate,
    groups,
    leak,
    leaking_beside_the_rows,
    protect,
    proved,
    side_channel,
    whole_person,
)

from veilbench.core.record import AtRisk, Exposure, Linked
from veilbench.core.warnings import WarningKind
from veilbench.report.gate import failure, verdict_of

AT_RISK = AtRisk(share=0.07, people=70, among=1000, boldest_right=0.9, boldest_blindly=0.5)
EXPOSURE = Exposure(**groups(["age"], 30, sharing={"sex": {"groups": 20, "people": 100}}))
TRIED = {"settings": "", "kept": 0.9, "useful": True, "excess": 0, "safely": True, "proved": False}
TRIAL = leak(0.55, undefended=0.9)
THREE_SECRETS = {name: leak(0.56, whole_person=whole_person(0.6)) for name in ("sex", "age", "job")}

# Each has the words that its report must open with.
OUTCOMES = {
    "pass": ("Pass", audit(limit=0.7)),
    "pass, proved": ("Pass", audit(leak(0.51, **proved(0.62)), 0.7)),
    "pass, three secrets of whole people": ("Pass", audit(limit=0.7, leakage=THREE_SECRETS)),
    "pass, with a ceiling that leaves out the ids": (
        "Pass",
        audit(leak(**proved(0.62), side_channels={"person_id": side_channel(0.5)}), 0.7),
    ),
    "pass, at a high limit": ("Pass, at a high limit", audit(leak(0.9), 0.95)),
    "pass, with people exposed": (
        "Pass, in part",
        audit(leak(0.6, at_risk=AT_RISK), 0.7, exposure=EXPOSURE, attacks=["knn", "mlp", "trees"]),
    ),
    "pass, with a column left out": ("Pass, in part", audit(limit=0.7, not_examined=["title"])),
    "pass, with an unsettled estimate": (
        "Pass, in part",
        audit(leak(pooled={20: estimate(0.8, 0.2)}), 0.7),
    ),
    "pass, beside a copy of the secret": (
        "Pass, in part",
        audit(limit=0.7, warnings=[WarningKind.COPY("a looks like a copy of sex.")]),
    ),
    "pass, on another secret": (
        "Pass, in part",
        audit(leakage={"sex": leak(0.9), "age": leak()}, spec={"named_limits": {"age": 0.7}}),
    ),
    "fail, just": ("Fail", audit(leak(0.7002), 0.7)),
    "fail, beside the rows": ("Fail", leaking_beside_the_rows()),
    "fail, not examined": (
        "Fail",
        audit(limit=0.7, warnings=[WarningKind.PARTLY_READ("b was not read in full.")]),
    ),
    "inconclusive": (
        "Inconclusive",
        audit(leak(0.6, margin=0.15), 0.7, folds=1, spec={"attacks": ["linear"]}),
    ),
    "inconclusive, for rows without the secret": (
        "Inconclusive",
        audit(leak(side_channels={"missing_secret": side_channel(0.9)}), 0.7),
    ),
    "no limit, a leak": ("No limit set", audit(leak(0.9))),
    "no limit, few people": ("No limit set", audit(leak(0.55, 0.2, no_ceiling="many-values"))),
    "protect, pass": ("Pass", protect(leak(0.55, undefended=0.9, **proved(0.6)), 0.7, leak(0.53))),
    "protect, fail": ("Fail", protect(TRIAL, 0.7, leak(0.8))),
    "protect, --prove": ("Pass", protect(TRIAL, 0.7, leak(0.53), leak(0.52, **proved(0.62)))),
    "protect, --unseen-only": ("Pass", protect(TRIAL, 0.7, None, leak(0.52, **proved(0.62)))),
    "protect, no proof": ("Fail", protect(TRIAL, 0.7, None, leak(0.52, **proved(0.8)))),
    "protect, no defense found": (
        "Fail",
        protect(leak(0.5, **proved(0.62)), 0.7, contents=None).model_copy(
            update={"verdict": verdict_of([failure("choice", "No setting is useful.")])}
        ),
    ),
    "protect, auto, with a kept column": (
        "Pass, in part",
        protect(
            leak(0.55, undefended=0.9, whole_person=whole_person(0.6)),
            0.7,
            leak(0.53),
            spec={"defense": "auto", "keep": ["age"]},
            link=Linked(value=0.4, low=0.35, high=0.45, candidates=200),
            exposure=Exposure(**groups(["age"], 30, written=EXPOSURE, has_other_values=True)),
            tried=[
                TRIED | {"defense": "made", "scores": {"sex": 0.6}, "within": True, "chosen": True},
                TRIED | {"defense": "none", "scores": {"sex": 0.9}, "within": False},
            ],
        ),
    ),
}
