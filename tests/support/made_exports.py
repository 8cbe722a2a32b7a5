"""Stands in for an external method, which reads an export and saves its vectors there."""

import json
from pathlib import Path

import numpy as np
import pandas as pd


def send_back(folder, method=lambda inputs, fit: inputs, file="released.npy"):
    """Saves what `method` returns for each fold. It gets the features, and all of fit.parquet."""
    manifest = json.loads((Path(folder) / "export.json").read_text())
    for name in manifest["folders"]:
        fit, inputs = (
            pd.read_parquet(Path(folder, name, f"{e}.parquet")) for e in ("fit", "inputs")
        )
        np.save(Path(folder, name, file), method(inputs[manifest["features"]].to_numpy(), fit))


def noisy(draws, scale=1.0, seed=0):
    """Returns a method that gives several draws of its inputs with Gaussian noise."""

    def method(inputs, fit):
        noise = np.random.default_rng(seed).normal(size=(draws, *inputs.shape))
        return inputs + scale * inputs.std(axis=0) * noise

    return method
