"""The figures in the docs, held on the real table with all five folds."""

import functools

import pytest

from veilbench.bench.datasets.mooc import SimulatedMooc
from veilbench.bench.protocol.baselines import chance, label_only
from veilbench.bench.protocol.study import Study
from veilbench.planning import Request

# One process runs them all, so that they share the undefended scores.
pytestmark = pytest.mark.xdist_group("real")


@pytest.fixture(scope="module")
def study(real_mooc):
    return functools.cache(lambda attack: Study(real_mooc, Request("none", [attack]).cell()))


def examine(study, name, **settings):
    defense = Request(name, settings=settings).cell().defense
    found = study.examine(study.release(study.fit(defense)), study.cell.attackers, defense)
    return found.utility["cfa"].value, found.leakage["student"].value


def test_undefended(study):
    assert study("mlp").undefended.utility["cfa"].value >= 0.595
    assert study("mlp").undefended.leakage["student"].value >= 0.28
    assert chance(study("mlp")).leakage["student"].value == pytest.approx(0.028, abs=0.002)
    assert label_only(study("mlp"))["student"].value == pytest.approx(0.040, abs=0.003)


def test_the_papers_laplace_destroys_the_task(study):
    utility, _ = examine(study("mlp"), "laplace", bounds="observed", epsilon=1000)
    assert 0.48 <= utility <= 0.53


def test_gan(study):
    utility, leakage = examine(study("mlp"), "gan")
    assert utility >= 0.565
    assert leakage <= 0.6 * study("mlp").undefended.leakage["student"].value


def test_undefended_under_all(study):
    assert study("all").undefended.leakage["student"].value >= 0.31


def test_bottleneck_under_all(study):
    utility, leakage = examine(study("all"), "bottleneck")
    assert utility >= 0.59
    assert leakage <= 0.057


def test_the_simulated_course_resembles_the_real_one(study):
    real = study("mlp").undefended
    simulated = Study(SimulatedMooc().load(), study("mlp").cell).undefended
    assert simulated.utility["cfa"].value == pytest.approx(real.utility["cfa"].value, abs=0.02)
    assert simulated.leakage["student"].value == pytest.approx(
        real.leakage["student"].value, abs=0.03
    )
