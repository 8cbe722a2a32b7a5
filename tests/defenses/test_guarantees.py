"""What each defense promises, on tables whose columns depend on each other."""

import numpy as np
import pytest
from builders import rows_of

from veilbench.core.dataset import Dataset
from veilbench.core.inputs import Table
from veilbench.core.secrets import Attribute, Entities
from veilbench.core.target import Task
from veilbench.defenses.inlp import Inlp
from veilbench.defenses.laplace import Laplace
from veilbench.defenses.leace import Leace
from veilbench.defenses.prediction import Prediction

ROWS = 2000


def tables():
    """Returns values and secrets by name. Column 0 holds the task and nothing else."""
    rng = np.random.default_rng(0)
    secret, many = rng.integers(2, size=ROWS), rng.integers(12, size=ROWS)
    sets, rare = rng.integers(2, size=(ROWS, 3)), (np.arange(ROWS) < 5).astype(int)
    noise = rng.normal(size=(ROWS, 30))
    plain = noise[:, :5] + np.outer(secret, [0, 1, 1, 0, 0])
    job = np.eye(3)[np.where(rng.random(ROWS) < 0.3 + 0.4 * secret, 0, rng.integers(1, 3, ROWS))]
    summed = np.c_[plain, job, plain[:, 1] / 3 + plain[:, 2] / 7, job @ [0.1234, 0.5678, 0.9]]
    gone = rng.random((ROWS, 1)) < 0.1 + 0.4 * secret[:, None]
    gaps = np.where(gone, np.nan, noise[:, 5:7])
    faint = noise[:, 3] + 1e-4 * (noise[:, 5] + 3 * secret)
    one = (Attribute("secret", secret, 2),)
    several = (*one, *one, Attribute("many", many, 12), Entities("sets", sets, 3))
    crowded = np.c_[noise, job, np.eye(12)[many] + noise[:, 1:13], sets + noise[:, 13:16]]
    return {
        "categories": (np.c_[plain, job], one),
        "the secret as a category": (np.c_[plain, np.eye(2)[secret]], one),
        "constants": (np.c_[plain, job, np.full((ROWS, 3), [0, 0.1, 1e9 / 7])], one),
        "duplicates": (np.c_[plain, job, plain[:, 1:], 3 * job], one),
        "sums": (summed, one),
        "sums in float32": (summed.astype(np.float32), one),
        "large sums in float32": ((summed + 1000).astype(np.float32), one),
        "sums to 2 decimals": (summed.round(2), one),
        "sums to 5 decimals": (summed.round(5), one),
        "gaps": (np.c_[plain, job, gaps, np.where(gone, np.nan, 1), np.full(ROWS, np.nan)], one),
        "a faint leak": (np.c_[noise[:, :5], faint], one),
        "faint and plain leaks": (np.c_[summed.round(5), faint], one),
        "a rare class": (np.c_[noise[:, :5], noise[:, 5] + 2 * rare], (Attribute("r", rare, 2),)),
        "several secrets": (crowded, several),
        "more columns than rows": (np.c_[summed, noise][:30], (one[0].take(np.arange(30)),)),
    }


TABLES = tables()


def fitted(defense, values, secrets):
    task = Task("task", (values[:, 0] > np.median(values[:, 0])).astype(int), 2)
    data = Dataset("table", Table(values), (task,), secrets, np.arange(len(values)))
    return defense.fit(rows_of(data))


def released(defense, values, secrets):
    return fitted(defense, values, secrets)(values, np.random.default_rng(0))


def whitened(values):
    """Scales every direction to unit variance, so that even rounding errors can show a leak."""
    axes, lengths, _ = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
    return axes[:, lengths > 0] * np.sqrt(len(values))


def correlation(values, targets):
    """Returns the highest correlation that a linear probe reaches with any of the targets."""
    scaled = (targets - targets.mean(axis=0)) / targets.std(axis=0)
    return np.linalg.norm(whitened(values).T @ scaled / len(values), axis=0).max()


def leak(values, secrets):
    return max(correlation(values, each.indicators().astype(float)) for each in secrets)


@pytest.mark.parametrize("name", TABLES)
def test_leace_leaves_classes_one_mean_in_every_direction_and_keeps_the_task(name):
    values, secrets = TABLES[name]
    hidden = released(Leace(), values, secrets)
    assert leak(hidden, secrets) < 1e-5
    assert correlation(hidden, values[:, :1]) > 0.9


@pytest.mark.parametrize("name", ["categories", "a faint leak", "faint and plain leaks"])
def test_the_tolerance_of_leace_bounds_what_is_left_in_every_direction(name):
    values, secrets = TABLES[name]
    assert leak(released(Leace(tolerance=0.01), values, secrets), secrets) < 0.02


def test_leace_holds_on_new_rows():
    values, (secret,) = TABLES["faint and plain leaks"]
    old, new = np.arange(ROWS).reshape(2, -1)
    hidden = fitted(Leace(), values[old], (secret.take(old),))(values[new], None)
    assert leak(hidden, (secret.take(new),)) < 0.2 < 0.8 < leak(values, (secret,))


def test_leace_is_its_authors_edit():
    torch, authors = (pytest.importorskip(name) for name in ("torch", "concept_erasure"))
    values, secrets = TABLES["categories"]
    values = values[:, :-1]
    scaled = torch.from_numpy((values - values.mean(axis=0)) / values.std(axis=0))
    classes = torch.from_numpy(secrets[0].indicators())
    theirs = authors.LeaceEraser.fit(scaled, classes, shrinkage=False)(scaled).numpy()
    assert np.allclose(released(Leace(same_columns=True), values, secrets), theirs)
    ours = released(Leace(), values, secrets)
    assert np.allclose(ours[:50] @ ours.T, theirs[:50] @ theirs.T)


@pytest.mark.parametrize("name", TABLES)
def test_a_direction_that_inlp_drops_is_gone(name):
    values, secrets = TABLES[name]
    first, second = (released(Inlp(rounds=n), values, secrets[:1]) for n in (1, 2))
    # With no empty direction among the released ones, none can hold a residue.
    lengths = np.linalg.svd(first - first.mean(axis=0), compute_uv=False)
    assert lengths[-1] > 1e-7 * lengths[0]
    before, after = whitened(first), whitened(second)
    overlap = np.linalg.svd(before.T @ after / len(values), compute_uv=False)
    assert overlap == pytest.approx(np.ones(first.shape[1] - 1))


@pytest.mark.parametrize("name", TABLES)
def test_enough_rounds_of_inlp_bring_a_linear_probe_to_chance(name):
    values, secrets = TABLES[name]
    hidden = released(Inlp(rounds=50), values, secrets)
    assert leak(hidden, secrets) < 3.3 / np.sqrt(len(values))


@pytest.mark.parametrize("name", ["categories", "duplicates", "gaps", "a faint leak"])
def test_a_few_rounds_of_inlp_remove_the_leak_and_keep_the_task(name):
    values, secrets = TABLES[name]
    each_round = (released(Inlp(rounds=n), values, secrets) for n in (1, 2, 3))
    # Later rounds drop directions at random, the task's among them.
    hidden = next(each for each in each_round if leak(each, secrets) < 0.08)
    assert correlation(hidden, values[:, :1]) > 0.9


@pytest.mark.parametrize("defense", [Leace(), Inlp()], ids=lambda each: each.name)
def test_where_nothing_can_be_kept_a_constant_is_released(defense):
    _, secrets = TABLES["categories"]
    for values in (secrets[0].indicators().astype(float), np.full((ROWS, 2), 0.1)):
        assert np.array_equal(released(defense, values, secrets), np.zeros((ROWS, 1)))


@pytest.mark.parametrize("defense", [Leace(), Inlp()], ids=lambda each: each.name)
def test_a_column_that_was_constant_is_not_released_when_it_varies(defense):
    values, secrets = TABLES["constants"]
    release, moved = fitted(defense, values, secrets), values.copy()
    moved[:, -3:] += 1
    assert np.allclose(release(moved, None), release(values, None))


@pytest.mark.parametrize("name", ["categories", "constants", "gaps"])
def test_laplace_keeps_any_two_rows_within_epsilon(name):
    values, secrets = TABLES[name]
    release, width = fitted(Laplace(epsilon=2), values, secrets), values.shape[1]
    rows = np.vstack([values[:50], np.full((width, 3), [-1e30, 1e30, np.nan]).T])
    # Under the same draws, two rows differ by just what the noise must cover.
    shifted = np.vstack([release(row[None], np.random.default_rng(0)) for row in rows])
    noisy = release(np.tile(values[0], (50_000, 1)), np.random.default_rng(0))
    scale = np.abs(noisy - np.median(noisy, axis=0)).mean(axis=0)
    assert np.isfinite(shifted).all()
    assert not np.ptp(shifted[:, scale == 0], axis=0).any()
    steps = shifted[:, scale > 0] / scale[scale > 0]
    assert 1 < np.abs(steps[:, None] - steps).sum(axis=2).max() < 2 * 1.01


def test_a_linear_probe_gains_no_more_from_laplace_than_epsilon_allows():
    values, secrets = TABLES["the secret as a category"]
    hidden = released(Laplace(epsilon=0.5), values, secrets)
    # Randomised response is the most that ε lets through.
    assert leak(hidden, secrets) < np.tanh(0.5 / 2)


@pytest.mark.parametrize("name", ["categories", "gaps"])
def test_prediction_releases_its_bins_and_nothing_else(name):
    values, secrets = TABLES[name]
    hidden = released(Prediction(bins=2), values, secrets)
    assert hidden.shape == (ROWS, 1)
    assert np.unique(hidden).tolist() == [0, 1]
    assert leak(hidden, secrets) < 0.08
