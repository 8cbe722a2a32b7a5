"""Embed news texts, and then read them from the cache."""

import os
import tempfile
import time

from veilbench.core.inputs import Texts
from veilbench.models.encoders.pretrained.embeddings import Embed
from veilbench.models.encoders.pretrained.hub import find_model
from veilbench.runner import catalog

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = 3000


def main() -> None:
    texts = tuple(dict.fromkeys(catalog.dataset("ag-news")().load().inputs.values))
    embed = Embed(find_model(MODEL))
    with tempfile.TemporaryDirectory() as os.environ["VEILBENCH_CACHE"]:
        embed(Texts(texts[-9:]))
        for name in ("Fresh", "Cached"):
            started = time.perf_counter()
            embed(Texts(texts[:TEXTS]))
            print(f"{name}: {TEXTS / (time.perf_counter() - started):,.0f} texts a second")


if __name__ == "__main__":
    main()
