"""The settings that match the papers' defenses to their authors' programs, or depart from them."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from builders import batch_of, cell, rows_of, score, toy

from veilbench.core.encoder import TrainingSetup
from veilbench.core.errors import InputError
from veilbench.core.inputs import Texts
from veilbench.core.secrets import Attribute, Entities
from veilbench.defenses.adv_classifier import AdversarialClassifier
from veilbench.defenses.adv_generation import AdversarialGeneration
from veilbench.defenses.bottleneck import Bottleneck
from veilbench.defenses.gan import Gan
from veilbench.evaluation.cross_validation import CrossValidation
from veilbench.models.sequences import SequenceDecoder
from veilbench.report.external import defense_title
from veilbench.runner.catalog import encoders


def test_the_summed_loss_counts_each_secret_and_each_member_of_a_set():
    secrets = Attribute.of("sex", np.array([0, 1])), Entities("named", np.eye(2, 5, dtype=int), 5)
    blind = {"sex": lambda z: torch.zeros(2, 2), "named": lambda z: torch.zeros(2, 5)}
    for summed, guesses in (False, 1), (True, 6):
        loss = AdversarialClassifier(strength=1, summed=summed).loss(None, batch_of(secrets, blind))
        assert float(loss) == pytest.approx(guesses * np.log(2))


def test_the_summed_loss_counts_each_value_of_a_row():
    data = toy(100)
    outputs = data.inputs.values.shape[1]

    def released(**settings):
        defense = AdversarialGeneration(epochs=1, generator_layers=(4,), **settings)
        (release,) = defense.fit_many(
            [(defense, rows_of(data))], TrainingSetup(encoders()["mlp"]())
        )
        return release.encode(data.inputs)

    np.testing.assert_allclose(released(strength=1, summed=True), released(strength=outputs))


def test_the_authors_generator_does_not_weigh_a_text_by_its_length():
    """It gets the representation as its first state, so later characters add almost no gradient."""

    def gradient(repeats, **settings):
        texts = Texts(("the cat sat. " * repeats,) * 2)
        defense, rows = AdversarialGeneration(**settings), SimpleNamespace(inputs=texts, tasks=[1])
        declared = defense.networks(4, rows)["generator"]
        generator = SequenceDecoder(texts, 4, declared, np.random.default_rng(0), "cpu")
        z = torch.zeros(2, 4, requires_grad=True)
        batch = SimpleNamespace(rows=torch.arange(2), networks={"generator": generator}, tasks=[1])
        defense.loss(z, batch).backward()
        return z.grad.numpy()

    short, long = (gradient(repeats, summed=True) for repeats in (2, 100))
    assert np.abs(short).min() > 0
    np.testing.assert_allclose(long, short, rtol=0.01)


def test_the_gans_noise_is_drawn_afresh_at_each_release_and_is_labelled_as_ours():
    data, gan = toy(300), Gan(epochs=1, noise=0.2)
    (release,) = gan.fit_many([(gan, rows_of(data))], TrainingSetup(encoders()["mlp"]()))
    vectors, rng = release.encode(data.inputs), np.random.default_rng(0)
    difference = release.transform(vectors, rng) - release.transform(vectors, rng)
    assert difference.std() == pytest.approx(0.2 * np.sqrt(2), rel=0.1)
    plain, noisy = (score(data, "gan", epochs=1, noise=each).defense for each in (0, 0.2))
    assert defense_title(plain) == "gan" != defense_title(noisy)


@pytest.mark.parametrize("cls", [Gan, AdversarialClassifier, AdversarialGeneration])
def test_bounded_values_lie_within_one_and_get_no_noise(cls):
    data, defense = toy(300), cls(epochs=1, bounded=True)
    (release,) = defense.fit_many([(defense, rows_of(data))], TrainingSetup(encoders()["mlp"]()))
    vectors, rng = release.encode(data.inputs), np.random.default_rng(0)
    released = release.transform(vectors, rng)
    assert 0.9 < np.abs(released).max() <= 1
    np.testing.assert_array_equal(released, release.transform(vectors, rng))


@pytest.mark.slow
def test_a_bound_keeps_the_adversary_at_work_on_adult(real):
    """Without the bound, the adversary loses its gradient, and sex leaks at 0.71."""
    run = cell("adv-classifier", "trees", size=1, strength=10, bounded=True)
    found = CrossValidation(real("adult").labelled, run).examine(run.defense)
    assert found.leakage["sex"].value < 0.68


def test_bottleneck_cannot_drop_its_bound():
    with pytest.raises(InputError, match="bounded"):
        Bottleneck.configured({"bounded": False})
