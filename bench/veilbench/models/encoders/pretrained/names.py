"""The people that a text names, according to a named-entity model."""

import functools
import json
import re
from collections.abc import Sequence
from typing import Any

from veilbench.core.errors import InputError
from veilbench.core.progress import Progress
from veilbench.models.device import choose_device
from veilbench.models.encoders.pretrained.hub import find_model
from veilbench.models.encoders.pretrained.memo import memoised

PERSON = ("PER", "PERSON")
# Taggers are trained on sentences, and miss names late in a long stretch.
MOST_TOKENS = 128


def people_named(
    texts: Sequence[str], name: str, device: str, progress: Progress
) -> list[set[str]]:
    """Surnames, so that the full name and the short one count as the same person."""
    model = find_model(name)

    @functools.cache
    def tagger() -> Any:
        from transformers import pipeline

        network, tokenizer = model.network("AutoModelForTokenClassification"), model.tokenizer()
        if not any(label.endswith(PERSON) for label in network.config.label2id):
            raise InputError(f"The model {name} has no label for people, PER or PERSON.")
        limits = tokenizer.model_max_length, network.config.max_position_embeddings
        most = min(*limits, MOST_TOKENS)
        tokenizer.model_max_length = most
        # The stride reads a long text in overlapping pieces.
        options: dict[str, Any] = {"aggregation_strategy": "first", "stride": most // 8}
        options |= {"tokenizer": tokenizer, "device": choose_device(device)}
        return pipeline("token-classification", network, **options)

    def tag(some: list[str]) -> list[bytes]:
        spans = zip(some, tagger()(some, batch_size=16), strict=True)
        return [
            json.dumps(
                [text[e["start"] : e["end"]] for e in found if e["entity_group"] in PERSON]
            ).encode()
            for text, found in spans
        ]

    mentions = map(json.loads, memoised(f"names 1 {model.sha256}", texts, tag, 128, progress))
    return [{last for each in found if (last := _surname(each))} for found in mentions]


def _surname(mention: str) -> str:
    parts = re.findall(r"[^\W\d_]{2,}(?:-[^\W\d_]+)*", mention)
    return parts[-1].casefold() if parts else ""
