"""PyTorch modules that read texts and events step by step, and the batches that they read."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from veilbench.core.inputs import Events, Inputs, Steps, events_of, texts_of, words
from veilbench.models.batch import Batch
from veilbench.models.stack import seeded, to_array
from veilbench.models.torch_defense import Decoder
from veilbench.stats.arrays import Floats, Ints, Rng
from veilbench.stats.preprocessing import RankTransform

# The tokens for a word that is not in the vocabulary, and for the start of a text.
UNKNOWN, START = 0, 1
MAX_VOCABULARY = 20_000
# A text is cut to this many characters for each word wanted, which bounds the work on a huge one.
MAX_CHARACTERS_PER_WORD = 50
# One more call of a network costs about as much as this many steps of padding.
STEPS_PER_CALL = 1500
# The decoder reconstructs one random window of each row at a time, so a long row costs no more.
DECODER_WINDOW = 64
DECODER_EMBEDDING = 24
MAX_DECODED_STEPS = 2000


@dataclass(frozen=True)
class PaddedBatch:
    """Rows × steps. Padding follows the real steps, and `mask` is false on it."""

    tokens: Tensor
    values: Tensor
    mask: Tensor


@dataclass(frozen=True)
class RaggedBatch:
    """Sequences of different lengths, as tensors. Selecting rows copies no steps."""

    tokens: Tensor
    values: Tensor
    starts: Ints
    lengths: Ints

    @classmethod
    def of(cls, steps: Steps) -> "RaggedBatch":
        tokens = torch.as_tensor(steps.tokens, dtype=torch.int64)
        values = torch.as_tensor(steps.values, dtype=torch.float32)
        return cls(tokens, values, steps.starts, steps.lengths)

    def __getitem__(self, rows: Ints) -> "RaggedBatch":
        return RaggedBatch(self.tokens, self.values, self.starts[rows], self.lengths[rows])

    def to(self, device: str) -> "RaggedBatch":
        return replace(self, tokens=self.tokens.to(device), values=self.values.to(device))

    def window(self, skip: Ints, length: int) -> "RaggedBatch":
        """Skips the first steps of each row, and keeps at most `length` of the rest."""
        lengths = np.minimum(self.lengths - skip, length)
        return replace(self, starts=self.starts + skip, lengths=lengths)

    def padded(self) -> PaddedBatch:
        device = self.tokens.device
        starts, lengths = torch.as_tensor(np.stack([self.starts, self.lengths]), device=device)
        positions = torch.arange(int(self.lengths.max()), device=device)
        mask = positions < lengths[:, None]
        index = starts[:, None] + positions * mask
        return PaddedBatch(self.tokens[index], self.values[index], mask)


def group_by_length(lengths: Ints, max_steps: int, tight: bool = False) -> Iterator[Ints]:
    """Yields groups of rows of similar length, so that one long row does not pad all the others.

    A group has at most `max_steps` steps with its padding, unless it is a single row. `tight`
    allows less padding, for models in which a step is expensive compared with a call.
    """
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        longest = int(lengths[order[0]])
        call_cost = STEPS_PER_CALL / 10 if tight else STEPS_PER_CALL + 8 * longest
        group = order[: max(max_steps // longest, 1)]
        while True:
            # This is the padding that would be saved by starting a new group at each row.
            saved = (longest - lengths[group]) * np.arange(len(group), 0, -1)
            if saved.max() <= call_cost:
                break
            group = group[: saved.argmax()]
        yield group
        order = order[len(group) :]


def first_words(text: str, count: int) -> list[str]:
    return words(text[: count * MAX_CHARACTERS_PER_WORD].casefold())[:count]


@dataclass(frozen=True)
class Vocabulary:
    """Turns texts into tokens. It knows the words that occur at least twice in a model's rows."""

    numbers: dict[str, int]
    max_steps: int

    @classmethod
    def fit(cls, inputs: Inputs, max_steps: int) -> "Vocabulary":
        counts = Counter[str]()
        for text in texts_of(inputs):
            counts.update(first_words(text, max_steps))
        common = [word for word, count in counts.most_common(MAX_VOCABULARY) if count > 1]
        return cls({word: number for number, word in enumerate(common, START + 1)}, max_steps)

    @property
    def tokens(self) -> int:
        return len(self.numbers) + START + 1

    def __call__(self, inputs: Inputs) -> RaggedBatch:
        rows = []
        for text in texts_of(inputs):
            tokens = [self.numbers.get(word, UNKNOWN) for word in first_words(text, self.max_steps)]
            # The start token gives even an empty text one step.
            rows.append([START, *tokens])
        return RaggedBatch.of(Steps.of_tokens(rows))


@dataclass(frozen=True)
class EventInputs:
    """Turns events into steps. The row's item, if there is one, is the last column.

    Values are replaced by their ranks, because one long pause would otherwise outweigh the rest.
    """

    ranks: RankTransform
    absolute_time: bool
    max_steps: int

    @classmethod
    def fit(cls, inputs: Inputs, absolute_time: bool, max_steps: int) -> "EventInputs":
        steps = _with_time_features(events_of(inputs), absolute_time, max_steps)
        return cls(RankTransform.fit(steps.values), absolute_time, max_steps)

    @property
    def columns(self) -> int:
        """The number of values in each step, without the item."""
        return len(self.ranks.knots)

    def __call__(self, inputs: Inputs) -> RaggedBatch:
        events = events_of(inputs)
        steps = _with_time_features(events, self.absolute_time, self.max_steps)
        values = self.ranks(steps.values)
        if events.item is not None:
            values = np.column_stack([values, np.repeat(events.item, steps.lengths)])
        return RaggedBatch.of(replace(steps, values=values))


def _with_time_features(events: Events, absolute: bool, max_steps: int) -> Steps:
    """Replaces each time by the wait since the previous event, and the time since the first.

    With `absolute`, the second of these is the time since 1970.
    """
    steps = events.steps.take(np.arange(len(events)), max_steps)
    time = steps.values[:, 0]
    wait = np.where(steps.places > 0, np.diff(time, prepend=0), 0)
    clock = time if absolute else time - np.repeat(time[steps.starts], steps.lengths)
    # Round them, since the last bits of a difference reveal how large the times were.
    values = np.column_stack([wait.round(4), clock.round(4), steps.values[:, 1:]])
    return replace(steps, values=values)


class SequenceModule(nn.Module):
    """Maps each sequence to a vector. Subclasses write `encode`, for a padded batch."""

    # These are passed to `group_by_length`.
    max_steps = 2**16
    tight = False

    def encode(self, batch: PaddedBatch) -> Tensor:
        raise NotImplementedError

    def forward(self, batch: RaggedBatch | PaddedBatch) -> Tensor:
        if isinstance(batch, PaddedBatch):
            return self.encode(batch)
        groups = list(group_by_length(batch.lengths, self.max_steps, self.tight))
        vectors = torch.cat([self.encode(batch[group].padded()) for group in groups])
        return vectors[torch.as_tensor(np.argsort(np.concatenate(groups)), device=vectors.device)]


class LstmModule(SequenceModule):
    """The LSTM of both papers.

    It returns the last state or an attended mean of the states, joined to a learned vector for the
    item. An LSTM only looks back, so the padding after a row cannot affect its states.
    """

    def __init__(
        self,
        tokens: int,
        columns: int,
        embedding: int,
        units: int,
        attends: bool,
        word_dropout: float = 0.0,
        items: int = 0,
        item_size: int = 0,
    ) -> None:
        super().__init__()
        self.columns, self.word_dropout = columns, word_dropout
        self.embed = _small_embedding(tokens, embedding)
        self.lstm = nn.LSTM(embedding + columns, units, batch_first=True)
        # Chrono initialisation (Tallec and Ollivier 2018) gives the units memories of many spans.
        # With the usual biases, the last state reflects only the last few steps.
        spans = torch.empty(units).uniform_(1, 60).log()
        self.lstm.get_parameter("bias_hh_l0").data[: 2 * units] = torch.cat([-spans, spans])
        self.attention: nn.Module | None = None
        if attends:
            self.attention = nn.Sequential(
                nn.Linear(units, units), nn.Tanh(), nn.Linear(units, 1, bias=False)
            )
        self.item = _small_embedding(items, item_size) if items and item_size else None

    def _states(self, batch: PaddedBatch) -> Tensor:
        tokens = batch.tokens
        if self.training and self.word_dropout:
            dropped = torch.rand(tokens.shape, device=tokens.device) < self.word_dropout
            tokens = tokens.masked_fill(dropped, UNKNOWN)
        steps = torch.cat([self.embed(tokens), batch.values[..., : self.columns]], dim=2)
        states: Tensor = self.lstm(steps)[0]
        return states

    def encode(self, batch: PaddedBatch) -> Tensor:
        states = self._states(batch)
        if self.attention is None:
            vectors = states[torch.arange(len(states)), batch.mask.sum(1) - 1]
        else:
            weights = _masked_softmax(self.attention(states), batch.mask)
            vectors = (weights[..., None] * states).sum(1)
        if self.item is None:
            return vectors
        return torch.cat([vectors, self.item(batch.values[:, 0, -1].long())], dim=1)

    def attention_by_row(self, batch: RaggedBatch) -> list[Floats]:
        """Returns the weights on each row's steps, or nothing if it has no attention."""
        if self.attention is None:
            return []
        by_row: dict[int, Floats] = {}
        for group in group_by_length(batch.lengths, self.max_steps):
            padded = batch[group].padded()
            weights = to_array(_masked_softmax(self.attention(self._states(padded)), padded.mask))
            for row, own in zip(group, weights, strict=True):
                by_row[row] = own[: batch.lengths[row]]
        return [by_row[row] for row in range(len(by_row))]


def _masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    return scores[..., 0].masked_fill(~mask, -torch.inf).softmax(1)


def _small_embedding(count: int, size: int) -> nn.Embedding:
    """Returns an embedding with small weights, since a rare token keeps its random start."""
    embedding = nn.Embedding(count, size)
    nn.init.normal_(embedding.weight, std=0.1)
    return embedding


class TransformerModule(SequenceModule):
    """Runs a SentenceTransformer on batches of token numbers, so that it can be fine-tuned."""

    # A group of this size keeps its activations in the processor's cache.
    max_steps = 2048
    tight = True

    def __init__(self, model: Any, prompt: str | None) -> None:
        super().__init__()
        self.model = model
        # The model needs more than the tokens, such as the length of its prompt.
        example = model.preprocess(["a"], prompt)
        self.extras = {key: value for key, value in example.items() if not torch.is_tensor(value)}

    def encode(self, batch: PaddedBatch) -> Tensor:
        tokens = batch.tokens.masked_fill(~batch.mask, self.model.tokenizer.pad_token_id)
        features = {"input_ids": tokens, "attention_mask": batch.mask.long()}
        return cast("Tensor", self.model(self.extras | features)["sentence_embedding"])


class SequenceDecoder(nn.Module):
    """Rebuilds one model's texts or events with a language model."""

    def __init__(self, inputs: Inputs, size: int, declared: Decoder, rng: Rng, device: str) -> None:
        super().__init__()
        self.rng = rng.spawn(1)[0]
        targets = _decoder_targets(inputs)
        if declared.first_state_only:
            # The first state belongs to the start of a row, so no later window can be trained on.
            targets = targets.window(np.zeros_like(targets.lengths), DECODER_WINDOW)
        self.targets = targets.to(device)
        self.outputs_per_row = float(np.mean(self.targets.lengths))
        tokens, columns = int(self.targets.tokens.max()) + 1, self.targets.values.shape[1]
        with seeded(self.rng, "cpu"):
            self.model = _LanguageModel(tokens, columns, size, declared).to(device)

    def loss(self, z: Tensor, batch: Batch) -> Tensor:
        """Returns the mean loss per step, on a random window of each row."""
        steps = self.targets[batch.rows.cpu().numpy()]
        spare = np.maximum(steps.lengths - DECODER_WINDOW, 0)
        # Draw past both ends, or the first and last steps would hardly ever be in a window.
        margin = DECODER_WINDOW // 2
        skip = np.clip(self.rng.integers(-margin, spare + margin + 1), 0, spare)
        return cast("Tensor", self.model(z, steps.window(skip, DECODER_WINDOW).padded()))


def _decoder_targets(inputs: Inputs) -> RaggedBatch:
    """Returns the steps to reconstruct: events without their item, or the bytes of texts."""
    if isinstance(inputs, Events):
        to_batch = EventInputs.fit(inputs, absolute_time=False, max_steps=MAX_DECODED_STEPS)
        batch = to_batch(inputs)
        return replace(batch, values=batch.values[:, : to_batch.columns])
    # The bytes of UTF-8 spell any script with few tokens. A newline ends each text.
    rows = [f"{text[:MAX_DECODED_STEPS]}\n".encode(errors="replace") for text in texts_of(inputs)]
    tokens = np.unique(np.frombuffer(b"".join(rows), np.uint8), return_inverse=True)[1]
    lengths = np.array([len(row) for row in rows])
    return RaggedBatch.of(Steps(tokens, np.zeros((len(tokens), 0)), lengths))


class _LanguageModel(nn.Module):
    """Predicts each step from the steps before it, and from the representation.

    The representation sets the first state, as in Coavoux et al. By default it is also added to
    every input, so that the model does not forget it.
    """

    def __init__(self, tokens: int, columns: int, size: int, declared: Decoder) -> None:
        super().__init__()
        self.tokens, layers = tokens, declared.layers
        widths = (DECODER_EMBEDDING + columns, *layers)
        self.embed = nn.Embedding(tokens, DECODER_EMBEDDING)
        self.to_input = None if declared.first_state_only else nn.Linear(size, widths[0])
        self.to_states = nn.ModuleList(nn.Linear(size, units) for units in layers)
        self.lstms = nn.ModuleList(
            nn.LSTM(inputs, units, batch_first=True) for inputs, units in itertools.pairwise(widths)
        )
        self.predict = nn.Linear(widths[-1], tokens + columns)

    def forward(self, vectors: Tensor, batch: PaddedBatch) -> Tensor:
        """Returns the mean loss per step."""
        steps = torch.cat([self.embed(batch.tokens), batch.values], dim=2)
        states = functional.pad(steps[:, :-1], (0, 0, 1, 0))
        if self.to_input:
            states = states + self.to_input(vectors)[:, None]
        for to_state, lstm in zip(self.to_states, self.lstms, strict=True):
            memory = to_state(vectors)[None]
            states = lstm(states, (memory.tanh(), memory))[0]
        outputs = self.predict(states)
        logits = outputs[..., : self.tokens].flatten(0, 1)
        loss = functional.cross_entropy(logits, batch.tokens.flatten(), reduction="none")
        if batch.values.shape[2]:
            loss = loss + (outputs[..., self.tokens :] - batch.values).square().mean(2).flatten()
        return (loss * batch.mask.flatten()).sum() / batch.mask.sum()
