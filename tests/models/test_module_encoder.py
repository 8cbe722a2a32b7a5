"""A plain torch.nn.Module can be trained as an encoder by the shared loop."""

import numpy as np
import pytest
import torch
from builders import rows_of, score, toy
from torch import nn

from veilbench.core.encoder import TrainingSetup
from veilbench.core.errors import InputError
from veilbench.core.inputs import table_values
from veilbench.models.encoders.base import Trainable
from veilbench.models.networks import ModuleNetwork
from veilbench.runner import catalog


def as_tensor(inputs):
    return torch.as_tensor(table_values(inputs), dtype=torch.float32)


class SmallEncoder(Trainable):
    name = "small"
    reads = ("table",)

    def module(self):
        hidden = nn.Linear(4, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout(0.1)
        return nn.Sequential(*hidden, nn.Linear(16, 3))

    def network(self, stack, samples, shape):
        return ModuleNetwork(stack, samples, shape, self.module, as_tensor)


def fitted(encoder, defense="gan", seeds=(0,), **settings):
    """Returns the encoding function that the defense learns under each seed."""
    cls = catalog.defenses()[defense]
    own = cls(**{"epochs": 2, "size": 0, "encoder_layers": ()} | settings)
    jobs = [(own, rows_of(toy(300), seed)) for seed in seeds]
    return [release.encode for release in cls.fit_many(jobs, TrainingSetup(encoder))]


@pytest.mark.slow
def test_gan_trains_the_module_to_keep_the_task_and_hide_the_secret():
    settings = {"size": 0, "encoder_layers": (), "alpha": 0.5, "epochs": 40}
    record = score(toy(), "gan", encoder=f"{__name__}:SmallEncoder", **settings)
    assert record.utility["task"].value > 0.85
    # The secret's own column gives an AUC of 0.92.
    assert record.leakage["secret"].value < 0.65


@pytest.mark.parametrize(
    "defense",
    [
        "adv-classifier",
        "adv-generation",
        "decluster",
        pytest.param("bottleneck", marks=pytest.mark.slow),
    ],
)
def test_the_other_adversarial_defenses_train_it_too(defense):
    inputs = toy(300).inputs
    (short,), (long,) = (fitted(SmallEncoder(), defense, epochs=n, size=2) for n in (1, 2))
    assert short(inputs).shape == (300, 2)
    assert not torch.equal(short.module[0].weight, long.module[0].weight)


def test_the_seed_decides_the_weights_and_the_global_generator_is_left_alone():
    inputs, state = toy(300).inputs, torch.get_rng_state()
    first, again, other = fitted(SmallEncoder(), seeds=(0, 0, 1))
    assert torch.equal(torch.get_rng_state(), state)
    assert np.array_equal(first(inputs), again(inputs))
    assert not np.allclose(first(inputs), other(inputs))


def test_a_rows_vector_depends_on_no_other_row():
    (encode,), inputs = fitted(SmallEncoder()), toy(2500).inputs
    together = encode(inputs)
    assert together.shape == (2500, 3)
    for row in (0, 1024, 2499):
        np.testing.assert_allclose(
            encode(inputs.take(np.array([row])))[0], together[row], atol=1e-5
        )


def test_frozen_weights_stay_as_they_are():
    class PartlyFrozen(SmallEncoder):
        def module(self):
            module = super().module()
            nn.init.eye_(module[0].requires_grad_(False).weight)
            return module

    (encode,) = fitted(PartlyFrozen())
    assert torch.equal(encode.module[0].weight, torch.eye(16, 4))


def test_a_module_that_gives_no_vectors_is_named():
    class NoVectors(SmallEncoder):
        def module(self):
            return nn.Unflatten(1, (2, 2))

    with pytest.raises(InputError, match="Unflatten"):
        fitted(NoVectors())


def test_an_encoder_that_cannot_be_trained_is_named():
    with pytest.raises(InputError, match="words"):
        fitted(catalog.encoders()["words"]())
