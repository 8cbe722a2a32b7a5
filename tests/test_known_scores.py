"""No score may move unless its version is raised."""

import json

import known_scores
import pytest

CASES = known_scores.cases()


def check(name):
    version, figures = CASES[name]
    known = json.loads(known_scores.FILE.read_text()).get(name, {})
    assert known.get("version") == version, "Run python tests/support/known_scores.py."
    tolerance = known_scores.WIDER_TOLERANCES.get(name, known_scores.TOLERANCE)
    found = figures()
    stored = {key: found.get(key) for key in known["figures"]}
    assert stored == pytest.approx(known["figures"], abs=tolerance), (
        "Scores moved. Raise the defense's `version`, or else SCORING in core/record.py."
    )
    assert found.keys() == stored.keys(), (
        "There are new figures. Raise no version, and run python tests/support/known_scores.py."
    )


def marked(name):
    is_slow = name.startswith(("defense channel", "defense prediction"))
    return pytest.param(name, marks=pytest.mark.slow) if is_slow else name


@pytest.mark.parametrize("name", list(map(marked, CASES)))
def test_scores_are_those_of_their_version(name):
    check(name)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "place", "value"),
    [
        ("every kind of goal", "stats.intervals.FOLD_VARIANCE_FACTOR", 1),
        ("all, with noise", "evaluation.released_fold.MAX_DRAWS", 2),
        (
            "a rotation",
            "evaluation.cross_validation.with_linear_inversion",
            lambda released, _: released,
        ),
        ("attacker knn", "attacks.knn.VOTES", ((8, 1.0),)),
        ("defense laplace", "defenses.laplace.CLIP_QUANTILES", (0.04, 0.96)),
        ("defense bottleneck", "defenses.bottleneck.INPUT_BINS", 7),
    ],
)
def test_a_change_without_a_new_version_is_caught(monkeypatch, name, place, value):
    monkeypatch.setattr(f"veilbench.{place}", value)
    with pytest.raises(AssertionError, match="Scores moved"):
        check(name)
