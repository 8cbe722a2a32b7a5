"""Choosing a device, with a mock GPU."""

import json
import os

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
    # Setting it first makes the fixture undo whatever a test leaves there.
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", "")
    monkeypatch.delenv("CUBLAS_WORKSPACE_CONFIG")
    device._gpu_problem.cache_clear()
    # On a machine with a GPU, an earlier test has turned this on.
    was_deterministic = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(False)
    yield
    torch.use_deterministic_algorithms(was_deterministic, warn_only=True)
    device._gpu_problem.cache_clear()


@pytest.mark.slow
def test_auto_falls_back_to_the_cpu_with_a_notice(broken_gpu, bench):
    done = bench("run --dataset mooc-sim --defense none --attack gaussian --folds 1 --json")
    assert (done.status, json.loads(done.out)["device"]) == (0, "cpu")
    assert done.err.count("CUDA error: no kernel image") == 1


def test_a_gpu_that_was_asked_for_is_not_replaced(broken_gpu):
    with pytest.raises(InputError, match="no kernel image"):
        device.choose_device("cuda")
    assert not torch.are_deterministic_algorithms_enabled()


@pytest.mark.slow
def test_a_gpu_that_takes_the_step_is_used_deterministically(broken_gpu, monkeypatch):
    workspaces = []

    def ones(*shape, device, **more):
        workspaces.append(os.environ.get("CUBLAS_WORKSPACE_CONFIG"))
        return torch.full(shape, 1.0, **more)

    monkeypatch.setattr(torch, "ones", ones)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", False)
    assert device.choose_device("auto") == "cuda"
    assert torch.are_deterministic_algorithms_enabled()
    assert workspaces == [":4096:8"]
    assert (torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic) == (False, True)
