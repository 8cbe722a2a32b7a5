from dataclasses import replace

import numpy as np
import pytest
from builders import lesson
from sklearn.neighbors import NearestNeighbors

from veilbench.attacks import knn
from veilbench.attacks.knn import Knn, nearest
from veilbench.stats.metrics import auc


@pytest.mark.parametrize(("rows", "count"), [(900, 32), (5, 5)])
def test_its_search_agrees_with_scikit_learn(rows, count):
    train, queries = np.split(np.random.default_rng(0).normal(size=(rows + 200, 6)), [rows])
    train, queries = (np.round(each * 2**16).astype(np.float32) for each in (train, queries))
    expected = (
        NearestNeighbors(n_neighbors=count, metric="manhattan").fit(train).kneighbors(queries)
    )
    distances = np.abs(train[nearest(train, queries, count)] - queries[:, None]).sum(axis=2)
    assert np.array_equal(distances, expected[0])


def test_lessons_that_share_a_search_score_as_they_would_alone():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(400, 3))
    lessons = [lesson(values, (values[:, column] > 0).astype(int), 2) for column in range(2)]
    lessons += [lesson(values[::-1], lessons[0].rng.integers(2, size=400), 2)]
    lessons += [replace(lessons[0], effort=0.1)]
    for each, scorer in zip(lessons, Knn().fit_many(lessons), strict=True):
        assert np.array_equal(scorer(values[:50]), Knn().fit(each)(values[:50]))


@pytest.mark.parametrize(("rows", "width", "count"), [(5003, 40, 32), (9001, 8, 384)])
def test_a_large_search_finds_the_nearest_by_euclidean_distance(rows, width, count):
    values = np.random.default_rng(0).integers(-200, 200, (rows + 50, width)).astype(np.float32)
    train, queries = np.split(values, [rows])
    squares = ((train - queries[:, None]) ** 2).sum(axis=2)
    found = np.take_along_axis(squares, nearest(train, queries, count).astype(int), axis=1)
    np.testing.assert_array_equal(np.sort(found), np.sort(squares)[:, :count])


def test_neighbours_within_far_apart_clusters_are_not_lost_to_rounding():
    rng = np.random.default_rng(0)
    centres = 1e4 * rng.normal(size=(4, 40))[rng.integers(4, size=2050)]
    train, queries = np.split((centres + rng.normal(size=centres.shape)).astype(np.float32), [2000])
    squares = ((train - queries[:, None]) ** 2).sum(axis=2, dtype=np.float64)
    assert np.array_equal(nearest(train, queries, 8)[:, 0], squares.argmin(axis=1))


@pytest.mark.parametrize("width", [1, 3, 40])
def test_tied_rows_and_repeated_queries_get_the_nearest_distances(width):
    values = np.random.default_rng(0).geometric(0.5, (3200, width)).astype(np.float32)
    train, queries = values[:3000], np.vstack([values[3000:], values[:1] - 99, values[:1] + 99])
    power = 1 if width < 40 else 2
    distances = (np.abs(train - queries[:, None]) ** power).sum(axis=2)
    neighbours = nearest(train, queries, 32).astype(int)
    assert all(len(set(each)) == 32 for each in neighbours)
    found = np.take_along_axis(distances, neighbours, axis=1)
    np.testing.assert_array_equal(found, np.sort(distances)[:, :32])


@pytest.mark.parametrize(("cells", "rows"), [(2, 2000), (60, 8000)])
def test_with_many_queries_it_takes_more_rows_only_while_they_help(monkeypatch, cells, rows):
    monkeypatch.setattr(knn, "MANY_QUERIES", 0)
    monkeypatch.setattr(knn, "MIN_TRAINING_ROWS", 500)
    sizes = []
    monkeypatch.setattr(knn, "nearest", lambda *a: sizes.append(len(a[0])) or nearest(*a))
    values = np.random.default_rng(0).random((8300, 2))
    answers = (values * [cells, cells // 2]).astype(int).sum(axis=1) % 2
    own = replace(
        lesson(values, answers, 2),
        values=values[:8000],
        answers=answers[:8000],
        validation=values[8000:],
        grade=lambda scores: auc(scores, answers[8000:]).value,
    )
    Knn().fit(own)
    assert max(sizes) == rows
