"""A model as sentence-transformers runs it: with its own prompt, length limit and pooling."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from veilbench.core.inputs import Inputs, Steps, texts_of
from veilbench.models.encoders.pretrained.hub import Model
from veilbench.models.encoders.pretrained.model_checks import vet_steps
from veilbench.models.encoders.sequences.network import Reader
from veilbench.models.encoders.sequences.padding import Padded
from veilbench.stats.arrays import Floats

# For a model that states no limit.
FALLBACK_TOKENS = 512
# A text is cut to this many characters a token before it is tokenised, which bounds that work.
MOST_CHARACTERS_PER_TOKEN = 100


class Embedder(Reader):
    # Small enough for a batch's activations to stay in the processor's cache.
    most_cells = 2048
    tight = True

    def __init__(self, model: Model) -> None:
        from sentence_transformers import SentenceTransformer

        super().__init__()
        with model.loading():
            vet_steps(model)
            # These refuse missing files and weights, which the library would make up.
            model.tokenizer()
            model.network("AutoModel")
            self.model: Any = model.load(
                lambda options: SentenceTransformer(
                    str(model.folder), device="cpu", local_files_only=True, model_kwargs=options
                )
            )
            self.width = self.model.get_embedding_dimension() or 0
        self.prompt = self.model.prompts.get(self.model.default_prompt_name or "")
        tokenizer = self.model.tokenizer
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        if not 0 < (self.model.max_seq_length or 0) < 1e9:
            self.model.max_seq_length = FALLBACK_TOKENS
        # A tokenizer that adds no marks of its own gives nothing for an empty text.
        self.blank = "" if tokenizer("")["input_ids"] else tokenizer.pad_token
        probe = self.model.preprocess(["a"], self.prompt)
        self.settings = {key: each for key, each in probe.items() if not torch.is_tensor(each)}

    def _bounded(self, texts: Sequence[str]) -> list[str]:
        most = MOST_CHARACTERS_PER_TOKEN * self.model.max_seq_length
        return [text[:most] or self.blank for text in texts]

    def too_long(self, texts: Sequence[str]) -> list[bool]:
        limit = self.model.max_seq_length
        prompted = [(self.prompt or "") + text for text in self._bounded(texts)]
        rows = self.model.tokenizer(prompted, truncation=True, max_length=limit + 1)["input_ids"]
        most = MOST_CHARACTERS_PER_TOKEN * limit
        return [len(row) > limit or len(text) > most for row, text in zip(rows, texts, strict=True)]

    def embed(self, texts: Sequence[str]) -> Floats:
        return np.asarray(self.model.encode(self._bounded(texts), show_progress_bar=False))

    def steps(self, inputs: Inputs) -> Steps:
        """For fine-tuning, where the training loop makes the batches."""
        rows = (self.model.preprocess([t], self.prompt) for t in self._bounded(texts_of(inputs)))
        return Steps.of_tokens([row["input_ids"][0].tolist() for row in rows])

    def forward(self, batch: Padded) -> Tensor:
        tokens = batch.tokens.masked_fill(~batch.mask, self.model.tokenizer.pad_token_id)
        features = {"input_ids": tokens, "attention_mask": batch.mask.long()}
        return cast("Tensor", self.model(self.settings | features)["sentence_embedding"])
