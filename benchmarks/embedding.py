"""Time the embedding of news texts, first by the model and then from the cache."""

import os
import tempfile
import time

from veilbench.core.inputs import Texts
from veilbench.models.hub import find_model
from veilbench.models.pretrained import CachedEmbedder
from veilbench.runner import catalog

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = 3000


def main() -> None:
    texts = tuple(dict.fromkeys(catalog.dataset("ag-news")().load().inputs.values))
    embed = CachedEmbedder(find_model(MODEL))
    with tempfile.TemporaryDirectory() as cache:
        os.environ["VEILBENCH_CACHE"] = cache
        # Load the model before the clock starts.
        embed(Texts(texts[-9:]))
        for name in ("Fresh", "Cached"):
            started = time.perf_counter()
            embed(Texts(texts[:TEXTS], is_built_in=True))
            print(f"{name}: {TEXTS / (time.perf_counter() - started):,.0f} texts a second")


if __name__ == "__main__":
    main()
