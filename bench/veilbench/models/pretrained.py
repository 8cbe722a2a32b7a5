"""Running frozen pretrained models on texts: embeddings, and the people that a text names.

Results for built-in datasets are cached on disk, by the content of the model and of the text.
Those for a user's texts stay in memory, because words can be recovered from an embedding.
"""

import functools
import hashlib
import json
import re
import sqlite3
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from veilbench.core.errors import InputError
from veilbench.core.inputs import Inputs, Steps, Texts, as_texts
from veilbench.core.progress import Progress, unreported
from veilbench.io.cache import cache_folder
from veilbench.models.device import choose_device
from veilbench.models.hub import PretrainedModel, find_model
from veilbench.stats.arrays import Bools, Floats

# These are part of the cache's key. Raise one when a change to the code changes its results.
EMBEDDING_VERSION = 1
TAGGING_VERSION = 1
# Results are written to the cache after this many texts.
EMBEDDED_AT_ONCE = 1024
TAGGED_AT_ONCE = 128

# The limit for a model that states none.
FALLBACK_TOKENS = 512
# A text is cut to this many characters a token before it is tokenised, which bounds that work.
MAX_CHARACTERS_PER_TOKEN = 100

# The names that models give to their prompt for each side of a search.
PROMPT_NAMES = {"query": ("query",), "document": ("document", "passage", "corpus")}

PERSON_LABELS = ("PER", "PERSON")
# Taggers are trained on sentences, and miss names that come late in a long passage.
MAX_TAGGED_TOKENS = 128


class Embedder:
    """Embeds texts as sentence-transformers does, with the model's prompt, limit and pooling."""

    def __init__(self, model: PretrainedModel, device: str = "cpu") -> None:
        self.model = model.sentence_transformer().to(device).eval()
        tokenizer = self.model.tokenizer
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        if not 0 < (self.model.max_seq_length or 0) < 1e9:
            self.model.max_seq_length = FALLBACK_TOKENS
        # A tokenizer that adds no special tokens would give no token at all for an empty text.
        self.empty_text = "" if tokenizer("")["input_ids"] else tokenizer.pad_token

    def prompt(self, role: str | None) -> str | None:
        """Returns the model's prompt for one side of a search, or else its default prompt."""
        names = *PROMPT_NAMES.get(role or "", ()), self.model.default_prompt_name
        return next(filter(None, map(self.model.prompts.get, names)), None)

    @property
    def _max_characters(self) -> int:
        return MAX_CHARACTERS_PER_TOKEN * int(self.model.max_seq_length)

    def _bounded(self, texts: Sequence[str]) -> list[str]:
        limit = self._max_characters
        return [text[:limit] or self.empty_text for text in texts]

    def too_long(self, texts: Sequence[str], role: str | None = None) -> list[bool]:
        """Returns whether each text is cut before the model reads it."""
        max_tokens, max_characters = self.model.max_seq_length, self._max_characters
        prompted = [(self.prompt(role) or "") + text for text in self._bounded(texts)]
        tokenised = self.model.tokenizer(prompted, truncation=True, max_length=max_tokens + 1)
        return [
            len(tokens) > max_tokens or len(text) > max_characters
            for tokens, text in zip(tokenised["input_ids"], texts, strict=True)
        ]

    def embed(self, texts: Sequence[str], role: str | None = None) -> Floats:
        bounded, prompt = self._bounded(texts), self.prompt(role)
        return np.asarray(self.model.encode(bounded, prompt=prompt, show_progress_bar=False))

    def tokenise(self, texts: Sequence[str], role: str | None = None) -> Steps:
        """Returns unpadded tokens for fine-tuning, where the training loop makes the batches."""
        rows = (self.model.preprocess([text], self.prompt(role)) for text in self._bounded(texts))
        return Steps.of_tokens([row["input_ids"][0].tolist() for row in rows])


@functools.lru_cache(maxsize=1)
def load_embedder(model: PretrainedModel, device: str) -> Embedder:
    """Loads a model, and keeps the latest one in memory. Callers must not change its weights."""
    return Embedder(model, device)


@dataclass(frozen=True)
class CachedEmbedder:
    """Embeds texts through the cache. The model is loaded only if some text is new."""

    model: PretrainedModel
    device: str = "cpu"
    progress: Progress = unreported

    def __call__(self, inputs: Inputs) -> Floats:
        return self.with_cuts(as_texts(inputs))[0]

    def with_cuts(self, texts: Texts) -> tuple[Floats, Bools]:
        """Returns the vectors, and whether each text was cut to the model's limit."""
        name = f"embeddings {EMBEDDING_VERSION} {self.model.sha256} {texts.role or ''}".strip()
        compute = functools.partial(self._compute, role=texts.role)
        stored = cached_results(
            name, texts.values, compute, EMBEDDED_AT_ONCE, self.progress, texts.is_built_in
        )
        rows = np.frombuffer(b"".join(stored), "<f4").reshape(len(texts), -1)
        return rows[:, 1:].copy(), rows[:, 0] > 0

    def _compute(self, texts: list[str], role: str | None) -> list[bytes]:
        embedder = load_embedder(self.model, self.device)
        rows = np.column_stack([embedder.too_long(texts, role), embedder.embed(texts, role)])
        return [row.tobytes() for row in rows.astype("<f4")]


def people_named(
    texts: Sequence[str], name: str, device: str, progress: Progress, on_disk: bool = False
) -> list[set[str]]:
    """Returns the surnames that a named-entity model finds in each text.

    Only surnames are kept, so that a full name and a short one count as the same person.
    """
    model = find_model(name)
    load_tagger = functools.cache(lambda: _load_tagger(model, device))

    def tag(batch: list[str]) -> list[bytes]:
        results = []
        for text, entities in zip(batch, load_tagger()(batch, batch_size=16), strict=True):
            people = [each for each in entities if each["entity_group"] in PERSON_LABELS]
            mentions = [text[each["start"] : each["end"]] for each in people]
            results.append(json.dumps(mentions).encode())
        return results

    cache_name = f"names {TAGGING_VERSION} {model.sha256}"
    stored = cached_results(cache_name, texts, tag, TAGGED_AT_ONCE, progress, on_disk)
    return [_surnames(json.loads(mentions)) for mentions in stored]


def _load_tagger(model: PretrainedModel, device: str) -> Any:
    from transformers import pipeline

    network, tokenizer = model.network("AutoModelForTokenClassification"), model.tokenizer()
    if not any(label.endswith(PERSON_LABELS) for label in network.config.label2id):
        raise InputError(f"The model {model.name} has no label for people, PER or PERSON.")
    tokenizer.model_max_length = min(
        tokenizer.model_max_length, network.config.max_position_embeddings, MAX_TAGGED_TOKENS
    )
    options: dict[str, Any] = {
        "tokenizer": tokenizer,
        "device": choose_device(device),
        "aggregation_strategy": "first",
        # With a stride, a long text is read in overlapping pieces.
        "stride": tokenizer.model_max_length // 8,
    }
    return pipeline("token-classification", network, **options)


def _surnames(mentions: Sequence[str]) -> set[str]:
    """Returns the last word of each mention, ignoring initials and digits."""
    surnames = set()
    for mention in mentions:
        if names := re.findall(r"[^\W\d_]{2,}(?:-[^\W\d_]+)*", mention):
            surnames.add(names[-1].casefold())
    return surnames


def cached_results(
    name: str,
    texts: Sequence[str],
    compute: Callable[[list[str]], list[bytes]],
    batch_size: int,
    progress: Progress,
    on_disk: bool,
) -> list[bytes]:
    """Returns the result for each text from the named cache, and computes those that it lacks.

    New texts are computed in order of length, and saved batch by batch, so that an interrupted run
    loses little. Without `on_disk`, the results are kept only in this process's memory.
    """

    def computed(known: Container[str]) -> Iterator[dict[str, bytes]]:
        new = sorted({text for text in texts if text not in known}, key=lambda e: (len(e), e))
        for start in range(0, len(new), batch_size):
            progress(start / len(new))
            batch = new[start : start + batch_size]
            yield dict(zip(batch, compute(batch), strict=True))

    if not on_disk:
        found = _results_in_memory(name)
        for results in computed(found):
            found.update(results)
        return [found[text] for text in texts]

    path = cache_folder() / "computed" / f"{hashlib.sha256(name.encode()).hexdigest()[:16]}.sqlite"
    keys = {text: hashlib.sha256(text.encode(errors="replace")).digest() for text in texts}
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=120)) as store:
            store.execute("CREATE TABLE IF NOT EXISTS results (key BLOB PRIMARY KEY, value BLOB)")
            found = {}
            for text, key in keys.items():
                for (value,) in store.execute("SELECT value FROM results WHERE key = ?", (key,)):
                    found[text] = value
            for results in computed(found):
                found.update(results)
                with store:
                    pairs = ((keys[text], value) for text, value in results.items())
                    store.executemany("INSERT OR IGNORE INTO results VALUES (?, ?)", pairs)
    except (sqlite3.Error, OSError) as error:
        raise InputError(
            f"Cannot use the cache {path}: {error}. Delete that file, or set VEILBENCH_CACHE to a "
            "folder that you can write to."
        ) from None
    return [found[text] for text in texts]


# A search needs two: one for its documents, and one for its queries.
@functools.lru_cache(maxsize=2)
def _results_in_memory(name: str) -> dict[str, bytes]:
    return {}
