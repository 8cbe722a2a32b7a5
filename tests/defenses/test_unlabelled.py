"""The defenses that need no labels."""

import dataclasses
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from builders import cell, rows_of, some_reviews
from scipy import stats
from scipy.spatial.distance import cdist, pdist

import veilbench
from veilbench.core.dataset import Dataset
from veilbench.core.defense import Rows
from veilbench.core.encoder import TrainingSetup
from veilbench.core.errors import InputError
from veilbench.core.inputs import Table
from veilbench.core.release import Release
from veilbench.defenses.adv_generation import AdversarialGeneration
from veilbench.defenses.laplace import Laplace
from veilbench.defenses.metric_noise import GridGaussian, MetricNoise, best_auc
from veilbench.defenses.project import Project
from veilbench.defenses.quantize import Quantize
from veilbench.runner import catalog
from veilbench.stats.rng import Unseeded

DEFENSES = {
    "project": Project(size=3),
    "signs": Quantize(),
    "centroids": Quantize(parts=8),
    "metric-noise": MetricNoise(),
    "laplace": Laplace(),
    "adv-generation": AdversarialGeneration(epochs=2),
}


def seeded(seed=0):
    return np.random.default_rng(seed)


def unlabelled(values, person=None):
    person = np.arange(len(values)) if person is None else person
    return Dataset("vectors", Table(values), (), (), person)


def fitted(defense, values, person=None):
    return defense.fit(rows_of(unlabelled(values, person)))


def released(defense, values):
    setup = TrainingSetup(catalog.encoders()["mlp"]())
    (release,) = defense.fit_many([(defense, rows_of(unlabelled(values)))], setup)
    return release.apply(Table(values), seeded())


def embeddings(rows=400, width=24):
    return seeded().normal(size=(rows, width)) * 0.8 ** np.arange(width) + 3


def neighbours_kept(before, after):
    nearest = (np.argsort(cdist(each, each))[:, 1:11] for each in (before, after))
    return np.mean([len(set(a) & set(b)) / 10 for a, b in zip(*nearest, strict=True)])


def fit_and_save(defense, values, folder):
    protector = veilbench.Protector(defense.name, defense.model_dump(), random_state=0).fit(values)
    protector.save(folder)
    return protector


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("width", [4, pytest.param(768, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", DEFENSES)
def test_few_rows_with_missing_values_survive_saving_and_threads(name, width, tmp_path):
    values = seeded().normal(size=(50, width))
    values[::7, 0], values[:, 1], values[:, 2] = np.nan, 0.1, np.nan
    assert np.isfinite(released(DEFENSES[name], values)).all()
    # Unlike `transform`, `queries` draws its noise from a fixed seed.
    expected = fit_and_save(DEFENSES[name], values, tmp_path / "saved").queries(values)
    assert np.isfinite(expected).all()
    loaded = veilbench.load(tmp_path / "saved")
    with ThreadPoolExecutor(4) as pool:
        for got in pool.map(loaded.queries, [values] * 4):
            np.testing.assert_allclose(got, expected, atol=1e-9)


@pytest.mark.parametrize("name", DEFENSES)
def test_rows_that_are_all_alike_give_a_finite_release(name):
    assert np.isfinite(released(DEFENSES[name], np.ones((50, 4)))).all()


def test_project_gives_the_principal_components_of_the_unscaled_columns():
    from sklearn.decomposition import PCA

    values = embeddings()
    expected = PCA(5, svd_solver="full").fit_transform(values)
    np.testing.assert_allclose(abs(released(Project(size=5), values)), abs(expected), atol=1e-9)


def test_project_keeps_every_distance_when_its_size_is_above_the_width():
    values = embeddings(width=6)
    kept = released(Project(size=100), values)
    assert kept.shape == values.shape
    np.testing.assert_allclose(pdist(kept), pdist(values))


def test_sign_bits_are_taken_about_each_columns_mean():
    # The missing value is filled with -2.5, the interquartile mean. The column's mean is then -4.1.
    values = np.array([[1.0, -12], [2, -1], [9, np.nan], [8, -2], [0, -3]])
    expected = [[-1, -1], [-1, 1], [1, 1], [1, 1], [-1, 1]]
    assert released(Quantize(), values).tolist() == expected


def test_product_quantisation_releases_the_nearest_centroid_of_each_part_bit_for_bit():
    values = embeddings(width=7) + 1e8
    release = fitted(Quantize(parts=3, centroids=8), values)
    given, got = (np.array_split(each, 3, axis=1) for each in (values, release(values, None)))
    for part, result, book in zip(given, got, release.codebooks, strict=True):
        assert 4 < len(book) <= 8
        assert np.array_equal(result, book[cdist(part, book).argmin(axis=1)])


def test_more_parts_keep_more_neighbours():
    values = embeddings()
    few, many = (neighbours_kept(values, released(Quantize(parts=n), values)) for n in (2, 24))
    assert few < 0.5 < 0.75 < many


def test_no_centroid_is_one_persons_row_however_many_copies_they_have():
    values, person = embeddings(width=4), np.arange(400)
    values[:100], person[:100] = 1000, 0

    def closest(**settings):
        (book,) = fitted(Quantize(parts=1, centroids=8, **settings), values, person).codebooks
        return book.max()

    assert closest(least_people=1) == pytest.approx(1000)
    assert closest() < 1000 / 10 + 5
    with pytest.raises(InputError, match="least_people"):
        fitted(Quantize(parts=1), values, person % 9)


@pytest.mark.parametrize("rng", [seeded(), Unseeded()], ids=["benchmark", "real"])
def test_metric_noise_is_normal_and_on_a_grid_that_hides_the_last_bits(rng):
    release = GridGaussian(0.05)
    noisy = release(np.full((500, 8), 1 / 3), rng)
    assert 2**-25 < release.step / 0.05 <= 2**-24
    assert not (noisy % release.step).any()
    # A real release takes no seed, so this fails by chance once in a billion runs.
    assert stats.kstest(noisy.ravel(), stats.norm(1 / 3, 0.05).cdf).pvalue > 1e-9
    assert np.isfinite(release(np.array([[np.nan, np.inf, -1e308]]), rng)).all()


def test_metric_noise_has_the_density_ratio_and_the_auc_that_it_states():
    sigma, distance, direction = 0.05, 0.04, np.array([0.6, 0, 0.8])
    here, there = (
        GridGaussian(sigma)(np.tile(row, (200_000, 1)), seeded(seed)) @ direction
        for seed, row in enumerate((0 * direction, distance * direction))
    )
    edges = np.linspace(-0.08, 0.12, 41)
    counts = [np.histogram(each, edges)[0] for each in (here, there)]
    middles = (edges[1:] + edges[:-1]) / 2
    expected = distance * (distance / 2 - middles) / sigma**2
    np.testing.assert_allclose(np.log(counts[0] / counts[1]), expected, atol=0.15)
    assert np.mean(there > here) == pytest.approx(best_auc(distance, sigma), abs=0.005)


def test_metric_noise_claims_no_epsilon_and_says_what_unit_vectors_get():
    defense = MetricNoise(sigma=0.2)
    assert Release(fitted(defense, embeddings())).epsilon is None
    assert "ε" not in defense.guarantee()
    limits = " ".join(defense.limits_of_guarantee(1200))
    # These are the AUCs for unrelated and for similar unit vectors, and one person's rows.
    for figure in ("1.00", "0.87", "1,200"):
        assert figure in limits


def save_edited(folder, guarantee=None, **noise):
    """Saves a release of metric-noise, and then edits its guarantee or its noise's parameters."""
    frame = pd.DataFrame(embeddings(width=3), columns=["a", "b", "c"])
    fit_and_save(MetricNoise(sigma=2e-5), frame, folder)
    description = json.loads((folder / "release.json").read_bytes())
    fields = description["release"]["fields"]
    if guarantee:
        fields["claim"] = guarantee
    fields["release"]["fields"]["function"]["fields"].update(noise)
    (folder / "release.json").write_text(json.dumps(description))
    return frame


def test_a_loaded_release_states_the_guarantee_of_its_noise_and_not_the_stored_one(bench, home):
    save_edited(home / "saved", guarantee="Perfectly-safe.").to_csv("rows.csv", index=False)
    done = bench("protect rows.csv --load saved --output out.csv")
    assert done.status == 0
    output = " ".join((done.out + done.err).split())
    assert "Perfectly-safe" not in output
    assert MetricNoise(sigma=2e-5).guarantee() in output


@pytest.mark.parametrize("sigma", [1e-9, 0, -1, None, "2e-5"])
def test_a_saved_release_whose_noise_was_edited_is_refused(sigma, tmp_path):
    save_edited(tmp_path / "saved", sigma=sigma)
    with pytest.raises(ValueError, match=r"release\.json"):
        veilbench.load(tmp_path / "saved")


@pytest.mark.slow
def test_with_no_task_adv_generation_trades_neighbours_against_the_generator():
    values = embeddings()
    weak, strong = (
        released(AdversarialGeneration(strength=strength, size_without_task=16, batch=32), values)
        for strength in (0, 10)
    )
    assert weak.shape == (400, 16)
    assert neighbours_kept(values, weak) > 0.9
    assert neighbours_kept(values, strong) < neighbours_kept(values, weak) - 0.02


def fitted_on_texts(name, encoder, **settings):
    texts, planned = some_reviews().inputs, cell(name, encoder=encoder, kind="text", **settings)
    setup = TrainingSetup(planned.encoder)
    rows = Rows(texts, (), (), np.arange(len(texts)), seeded(), np.zeros((len(texts), 0)))
    if planned.defense.reads_vectors():
        rows = dataclasses.replace(rows, values=planned.encoder.undefended([rows], setup)[0](texts))
    (fit,) = planned.defense.fit_many([(planned.defense, rows)], setup)
    return fit.function(fit.encode(texts) if fit.encode else rows.values, seeded())


@pytest.mark.slow
def test_texts_need_no_labels_behind_a_frozen_encoder(home):
    from tiny_models import tiny_encoder

    encoder = f"hf:{tiny_encoder(home / 'model')}"
    plain = fitted_on_texts("none", encoder)
    for name, mild in (("laplace", {"epsilon": 1e4}), ("adv-generation", {"epochs": 2})):
        assert neighbours_kept(plain, fitted_on_texts(name, encoder, **mild)) > 0.6


def test_an_lstm_has_no_neighbours_to_keep():
    with pytest.raises(InputError, match="hf:"):
        fitted_on_texts("adv-generation", "lstm")
