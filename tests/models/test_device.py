"""Choosing a device, with a mock GPU."""

import json

import pytest
import torch

from veilbench.core.errors import InputError
from veilbench.models import device


@pytest.fixture
def broken_gpu(monkeypatch):
    def fails(*shape, **options):
        raise RuntimeError("CUDA error: no kernel image is available")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fails)
    device._gpu_problem.cache_clear()
    yield
    device._gpu_problem.cache_clear()


@pytest.mark.slow
def test_auto_falls_back_to_the_cpu_with_a_notice(broken_gpu, bench):
    done = bench("run --dataset mooc-sim --defense none --attack gaussian --folds 1 --json")
    assert (done.status, json.loads(done.out)["device"]) == (0, "cpu")
    assert done.err.count("CUDA error: no kernel image") == 1


def test_a_gpu_that_was_asked_for_is_not_replaced(broken_gpu):
    with pytest.raises(InputError, match="no kernel image"):
        device.choose_device("cuda")


def test_a_gpu_that_takes_the_step_is_used(broken_gpu, monkeypatch):
    monkeypatch.setattr(
        torch, "ones", lambda *shape, device, **more: torch.full(shape, 1.0, **more)
    )
    assert device.choose_device("auto") == "cuda"
