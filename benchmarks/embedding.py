"""Embed news texts here and with sentence-transformers, in turns, and then from the cache."""

import os
import tempfile
import time

import numpy as np
from sentence_transformers import SentenceTransformer

from veilbench.data.texts import Texts
from veilbench.encoders.pretrained.embeddings import Embed
from veilbench.encoders.pretrained.hub import find_model
from veilbench.running import catalog

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS, TURNS = 1500, 3


def timed(work, *arguments):
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started


def main() -> None:
    texts = list(dict.fromkeys(catalog.datasets()["ag-news"]().load().inputs.values))
    theirs, ours = SentenceTransformer(MODEL, device="cpu"), Embed(find_model(MODEL))
    seconds, gap = np.zeros(3), 0.0
    with tempfile.TemporaryDirectory() as os.environ["VEILBENCH_CACHE"]:
        theirs.encode(texts[-9:]), ours(Texts(tuple(texts[-9:])))
        for turn in range(TURNS):
            some = texts[turn * TEXTS : (turn + 1) * TEXTS]
            runs = [timed(theirs.encode, some), *(timed(ours, Texts(tuple(some))) for _ in "12")]
            seconds += [spent for _, spent in runs]
            gap = max(gap, np.abs(runs[0][0] - runs[1][0]).max())
    names = ("sentence-transformers", "Veilbench", "Veilbench, cached")
    for name, spent in zip(names, seconds, strict=True):
        print(f"{name}: {TEXTS * TURNS / spent:,.0f} texts a second")
    print(f"Largest difference: {gap:.1e}")


if __name__ == "__main__":
    main()
