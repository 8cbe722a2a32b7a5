"""The settings that match the papers' defenses to their authors' programs, or depart from them."""

import numpy as np
import pytest
import torch
from builders import batch_of, rows_of, score, some_reviews, toy

from veilbench.core.encoder import TrainingSetup
from veilbench.core.secrets import Attribute, Entities
from veilbench.defenses.adv_classifier import AdversarialClassifier
from veilbench.defenses.adv_generation import AdversarialGeneration
from veilbench.defenses.gan import Gan
from veilbench.report.external import defense_title
from veilbench.runner.catalog import encoders


def test_the_summed_loss_counts_each_secret_and_each_member_of_a_set():
    secrets = Attribute.of("sex", np.array([0, 1])), Entities("named", np.eye(2, 5, dtype=int), 5)
    blind = {"sex": lambda z: torch.zeros(2, 2), "named": lambda z: torch.zeros(2, 5)}
    for summed, guesses in (False, 1), (True, 6):
        loss = AdversarialClassifier(strength=1, summed=summed).loss(None, batch_of(secrets, blind))
        assert float(loss) == pytest.approx(guesses * np.log(2))


@pytest.mark.parametrize("encoder", ["mlp", "lstm"])
def test_the_summed_loss_counts_each_value_or_character_of_a_row(encoder):
    if encoder == "mlp":
        data = toy(100)
        outputs = data.inputs.values.shape[1]
    else:
        data = some_reviews(60).labelled
        outputs = np.mean([len(text.encode()) + 1 for text in data.inputs.values])

    def released(**settings):
        defense = AdversarialGeneration(epochs=1, generator_layers=(4,), **settings)
        (release,) = defense.fit_many(
            [(defense, rows_of(data))], TrainingSetup(encoders()[encoder]())
        )
        return release.encode(data.inputs)

    np.testing.assert_allclose(released(strength=1, summed=True), released(strength=outputs))


def test_the_gans_noise_is_drawn_afresh_at_each_release_and_is_labelled_as_ours():
    data, gan = toy(300), Gan(epochs=1, noise=0.2)
    (release,) = gan.fit_many([(gan, rows_of(data))], TrainingSetup(encoders()["mlp"]()))
    vectors, rng = release.encode(data.inputs), np.random.default_rng(0)
    difference = release.transform(vectors, rng) - release.transform(vectors, rng)
    assert difference.std() == pytest.approx(0.2 * np.sqrt(2), rel=0.1)
    plain, noisy = (score(data, "gan", epochs=1, noise=each).defense for each in (0, 0.2))
    assert defense_title(plain) == "gan" != defense_title(noisy)
