import numpy as np
import pytest
from builders import cell, toy

from veilbench import Defense
from veilbench.evaluation.cross_validation import CrossValidation
from veilbench.evaluation.recording import Recorder
from veilbench.evaluation.run import under_the_papers_protocol
from veilbench.runner.evaluate import evaluate_one


class Shrink(Defense):
    name = "shrink"

    def fit(self, rows):
        return lambda values, rng: values * [1, 1e-6, 1, 1]


def test_the_defense_fits_on_all_but_the_same_test_rows_and_noise_is_drawn_once():
    data, strict = toy(500), cell("laplace", folds=5)
    paper = under_the_papers_protocol(strict)
    ours, theirs = CrossValidation(data, strict), CrossValidation(data, paper)
    for own, split, (_, rows) in zip(
        ours.splits, theirs.splits, theirs.fitting_inputs(paper.defense), strict=True
    ):
        assert np.array_equal(own.test, split.test)
        assert sorted([*rows.person, *split.test]) == list(range(500))
        assert np.array_equal(rows.values, data.inputs.values[rows.person])
    assert [len(s.release(s.fit(paper.defense))[0].known) for s in (ours, theirs)] == [8, 1]
    assert Recorder(strict, data, "").key != Recorder(paper, data, "").key


@pytest.mark.slow
def test_it_misses_a_shrunken_leak_that_ours_finds_and_says_so():
    strict = cell(Shrink(), "linear")
    ours, theirs = (
        evaluate_one(each, toy()) for each in (strict, under_the_papers_protocol(strict))
    )
    leak = theirs.leakage["secret"]
    assert leak.value < 0.6 < 0.88 < min(leak.undefended.value, ours.leakage["secret"].value)
    assert (theirs.protocol, theirs.attacks) == ("paper", ["plain-mlp"])
    assert "weak-protocol" in theirs.warning_kinds
