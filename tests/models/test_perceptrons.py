"""The hand-written gradients and optimiser steps agree with those of PyTorch."""

import dataclasses

import numpy as np
import pytest
import torch
from builders import lesson, toy
from torch.nn import functional

from veilbench.models.device import ArrayBackend
from veilbench.models.fast_mlp import FastMlp, binary_cross_entropy, cross_entropy
from veilbench.runner import catalog

RNG = np.random.default_rng(0)
VALUES = RNG.normal(size=(7, 4)).astype(np.float32)
LOSSES = {
    "classes": (cross_entropy, functional.cross_entropy, RNG.integers(3, size=7)),
    "shares": (cross_entropy, functional.cross_entropy, RNG.dirichlet([1, 1, 1], 7)),
    "yes or no": (
        binary_cross_entropy,
        functional.binary_cross_entropy_with_logits,
        RNG.integers(2, size=(7, 3)) * 1.0,
    ),
}
# Under this name the CPU takes the path of a GPU, with tensors.
AS_A_GPU = "cpu:0"


@pytest.mark.parametrize("device", ["cpu", AS_A_GPU])
@pytest.mark.parametrize("kind", LOSSES)
def test_losses_gradients_and_steps_are_those_of_pytorch(kind, device):
    (ours, theirs, answers), arrays = LOSSES[kind], ArrayBackend(device)
    network = FastMlp([np.random.default_rng(1)], (4, 6, 5, 3), 7, arrays, decay=0.3)
    start = network.frozen(network.flat[0])
    weights, biases = (
        [torch.tensor(each, requires_grad=True) for each in part]
        for part in (start.weights, start.biases)
    )
    groups = [{"params": weights}, {"params": biases, "weight_decay": 0}]
    adam, twin = torch.optim.AdamW(groups, 0.01, weight_decay=0.3), type(start)(weights, biases)
    network.inputs[:] = arrays.put(VALUES.T)
    for _ in range(5):
        adam.zero_grad()
        values = torch.tensor(VALUES, requires_grad=True)
        loss = theirs(twin(values), torch.as_tensor(ArrayBackend("cpu").put(answers)))
        loss.backward()
        found = ours(arrays, network.forward(), arrays.put(answers.T[None]))
        assert float(found[0]) == pytest.approx(loss.item(), abs=1e-5)
        np.testing.assert_allclose(network.input_gradient()[0].T, values.grad, atol=1e-5)
        adam.step()
        network.learn(0.01)
    end = network.frozen(network.flat[0])
    for own, other in zip(end.weights + end.biases, weights + biases, strict=True):
        np.testing.assert_allclose(own, other.detach(), atol=1e-5)


def test_an_attacker_learns_the_same_with_tensors_as_with_arrays():
    def scores(device):
        data = toy(400)
        given = lesson(data.inputs.values, data.secrets[0].values, 2)
        given = dataclasses.replace(given, device=device, effort=0.05)
        return catalog.attackers()["mlp"]().fit_many([given])[0](given.validation)

    np.testing.assert_allclose(scores(AS_A_GPU), scores("cpu"), atol=0.01)
