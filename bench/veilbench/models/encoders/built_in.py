"""The built-in encoders.

| Input   | Encoders                        |
|---------|---------------------------------|
| Tables  | mlp                             |
| Events  | lstm, lstm-attention            |
| Texts   | lstm, lstm-attention, hf, words |
| Signals | summary, cnn, and hf for audio  |
"""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from veilbench.core.encoder import Encoder, Sample, TrainingSetup, cut_short
from veilbench.core.errors import InputError
from veilbench.core.inputs import Events, Inputs, Signals, as_texts, table_values, texts_of, words
from veilbench.core.progress import Progress, unreported
from veilbench.core.release import Encode
from veilbench.models.encoders.base import Trainable
from veilbench.models.hub import find_model
from veilbench.models.pretrained import CachedEmbedder, Embedder, load_embedder
from veilbench.models.signal_vectors import CachedSpeechEmbedder, summaries
from veilbench.models.torch_defense import TrainingPlan
from veilbench.stats.arrays import Floats
from veilbench.stats.signals import HOP_SECONDS

if TYPE_CHECKING:
    from veilbench.models.networks import Network
    from veilbench.models.stack import Stack

ACTION_EMBEDDING = 8
LSA_COMPONENTS = 24
SIGNAL_DEFAULTS = {"task_epochs": 12, "most_steps": 1000}
# The settings that suit a defense on top of a model that is already trained, and of a frozen one.
ON_PRETRAINED: dict[str, Any] = {
    "ally_layers": (32,),
    "generator_layers": (64,),
    "best_epoch": True,
    "learning_rate": 0.002,
}
ON_FROZEN: dict[str, Any] = {"size": 32, "encoder_layers": (128,), "epochs": 10, "batch": 128}


class MlpEncoder(Trainable):
    """An MLP on rank-transformed columns. Undefended, the table is released as it is."""

    name = "mlp"
    reads = ("table",)

    @property
    def stacks(self) -> bool:
        return True

    def network(self, stack: "Stack", samples: Sequence[Sample], plan: TrainingPlan) -> "Network":
        from veilbench.models.networks import TableNetwork

        return TableNetwork(stack, samples, plan)

    def undefended(self, samples: Sequence[Sample], setup: TrainingSetup) -> list[Encode]:
        return [table_values] * len(samples)


class StepEncoder(Trainable):
    """An encoder that is trained on rows of steps, with the settings that all those share."""

    task_epochs: int = Field(8, ge=1, le=10_000)
    """Passes over the rows for the undefended encoder, and the default for a defense's."""
    most_steps: int = Field(300, ge=1, le=100_000)
    """Words, events, readings or frames of audio that are read from the start of each row."""

    def suggested(self, kind: str) -> dict[str, Any]:
        return {
            "size": 0,
            "encoder_layers": (),
            "ally_layers": (32,),
            "generator_layers": (64,),
            "epochs": self.task_epochs,
            "batch": 64,
            "learning_rate": 0.005,
            "best_epoch": True,
        }

    def notes(self, inputs: Inputs, setup: TrainingSetup) -> list[str]:
        from veilbench.models.sequences import first_words

        limit = self.most_steps
        if isinstance(inputs, Events):
            return cut_short(int(np.sum(inputs.steps.lengths > limit)), inputs, f"{limit} events")
        if isinstance(inputs, Signals):
            per_step = HOP_SECONDS * inputs.audio_rate if inputs.audio_rate else 1
            count = sum(len(row) > limit * per_step for row in inputs.values)
            return cut_short(count, inputs, f"{limit} steps")
        # A text with no more characters than the limit cannot have more words.
        long_texts = [text for text in texts_of(inputs) if len(text) > limit]
        count = sum(len(first_words(text, limit + 1)) > limit for text in long_texts)
        return cut_short(count, inputs, f"{limit} words and marks")


class SequenceEncoder(StepEncoder):
    """A trained encoder that can read events."""

    time: Literal["relative", "absolute"] = "relative"
    """Events: count time from a row's first event, or from 1970 as Yang et al. do."""


class Lstm(SequenceEncoder):
    """The last state of an LSTM over words or events. Undefended, it is trained for the task."""

    name = "lstm"
    reads = ("text", "events")
    attends: ClassVar[bool] = False
    defaults_for: ClassVar = {"events": {"units": 32, "task_epochs": 12, "most_steps": 500}}

    units: int = Field(64, ge=1, le=4096)
    """Values in the LSTM's state."""
    word_size: int = Field(32, ge=1, le=4096)
    """Text: values in a word's embedding."""
    word_dropout: float = Field(0.3, ge=0, lt=1)
    """Text: the share of words hidden during training."""
    video_size: int = Field(4, ge=0, le=4096)
    """Events: values in the learned vector for the video, which joins the representation."""

    def network(self, stack: "Stack", samples: Sequence[Sample], plan: TrainingPlan) -> "Network":
        from veilbench.models.networks import ModuleNetwork
        from veilbench.models.sequences import EventInputs, LstmModule, Vocabulary

        inputs = samples[0].inputs
        to_batch: EventInputs | Vocabulary
        options: dict[str, Any]
        if isinstance(inputs, Events):
            to_batch = EventInputs.fit(inputs, self.time == "absolute", self.most_steps)
            options = {
                "tokens": len(inputs.actions),
                "columns": to_batch.columns,
                "embedding": ACTION_EMBEDDING,
                "items": inputs.items,
                "item_size": self.video_size,
            }
        else:
            to_batch = Vocabulary.fit(inputs, self.most_steps)
            options = {
                "tokens": to_batch.tokens,
                "columns": 0,
                "embedding": self.word_size,
                "word_dropout": self.word_dropout,
            }
        return ModuleNetwork(
            stack,
            samples,
            plan,
            partial(LstmModule, units=self.units, attends=self.attends, **options),
            to_batch,
            max_rows=None,
        )


class LstmAttention(Lstm):
    """The mean of an LSTM's states, weighted by additive attention."""

    name = "lstm-attention"
    attends = True


class Cnn(StepEncoder):
    """A small convolutional network over a signal. Undefended, it is trained for the task."""

    name = "cnn"
    reads = ("signal",)
    defaults_for: ClassVar = {"signal": SIGNAL_DEFAULTS}

    filters: int = Field(32, ge=1, le=1024)
    """Filters in each of its four layers."""
    units: int = Field(64, ge=1, le=4096)
    """Values in its output."""

    def network(self, stack: "Stack", samples: Sequence[Sample], plan: TrainingPlan) -> "Network":
        from veilbench.models.convolution import CnnModule, SignalInputs
        from veilbench.models.networks import ModuleNetwork

        to_batch = SignalInputs.fit(samples[0].inputs, self.most_steps)
        make_module = partial(CnnModule, len(to_batch.mean), self.filters, self.units)
        return ModuleNetwork(stack, samples, plan, make_module, to_batch, max_rows=None)


class Summary(Trainable):
    """A signal's moments and band powers, or the cepstra of audio. Defenses learn on top of it."""

    name = "summary"
    reads = ("signal",)

    @property
    def stacks(self) -> bool:
        return True

    def suggested(self, kind: str) -> dict[str, Any]:
        # The task is learned long before the secret is hidden, so its best epoch comes too early.
        return ON_PRETRAINED | ON_FROZEN | {"epochs": 100, "best_epoch": False}

    def undefended(self, samples: Sequence[Sample], setup: TrainingSetup) -> list[Encode]:
        return [summaries] * len(samples)

    def network(self, stack: "Stack", samples: Sequence[Sample], plan: TrainingPlan) -> "Network":
        from veilbench.models.networks import EmbeddingNetwork

        return EmbeddingNetwork(stack, samples, plan, summaries)


class Pretrained(Trainable):
    """A Hugging Face encoder, as hf:MODEL, by name or folder. Defenses learn on top of it."""

    name = "hf"
    reads = ("text", "signal")

    model: str = Field(min_length=1)
    """The part after hf:. A name on the hub may end in @REVISION."""
    fine_tune: bool = False
    """Text: train its weights too. Undefended, they are trained for the task."""
    fine_tune_rate: float = Field(3e-5, gt=0)
    """Adam's step size for those weights."""
    task_epochs: int = Field(3, ge=1, le=10_000)
    """Passes over the rows when fine-tuning."""

    @property
    def title(self) -> str:
        return f"hf:{self.model}"

    @property
    def stacks(self) -> bool:
        return not self.fine_tune

    def family(self, kind: str) -> str:
        return "pretrained"

    def outside_input(self) -> str:
        return find_model(self.model).sha256

    def revision(self) -> str | None:
        return find_model(self.model).revision

    def suggested(self, kind: str) -> dict[str, Any]:
        if not self.fine_tune:
            return ON_PRETRAINED | ON_FROZEN
        own = {"size": 0, "encoder_layers": (), "epochs": self.task_epochs, "batch": 32}
        return ON_PRETRAINED | own

    def notes(self, inputs: Inputs, setup: TrainingSetup) -> list[str]:
        model = find_model(self.model)
        if isinstance(inputs, Signals):
            # No audio is cut. This fills the cache, while progress is shown.
            self._embed(inputs, setup.device, setup.progress)(inputs)
            return []
        texts = as_texts(inputs)
        if self.fine_tune:
            count = sum(load_embedder(model, setup.device).too_long(texts.values, texts.role))
        else:
            embed = CachedEmbedder(model, setup.device, setup.progress)
            count = int(embed.with_cuts(texts)[1].sum())
        return cut_short(count, inputs, "the model's limit of tokens")

    def _embed(self, inputs: Inputs, device: str, progress: Progress = unreported) -> Encode:
        """Returns the frozen model for this kind of input."""
        if not isinstance(inputs, Signals):
            return CachedEmbedder(find_model(self.model), device, progress)
        if self.fine_tune:
            raise InputError("A model of audio stays frozen. Leave out fine_tune, or use cnn.")
        return CachedSpeechEmbedder(find_model(self.model), device, progress)

    def undefended(self, samples: Sequence[Sample], setup: TrainingSetup) -> list[Encode]:
        if self.fine_tune:
            return super().undefended(samples, setup)
        return [self._embed(samples[0].inputs, setup.device, setup.progress)] * len(samples)

    def network(self, stack: "Stack", samples: Sequence[Sample], plan: TrainingPlan) -> "Network":
        from veilbench.models.networks import EmbeddingNetwork, ModuleNetwork
        from veilbench.models.sequences import RaggedBatch, TransformerModule

        model, embed = find_model(self.model), self._embed(samples[0].inputs, stack.device)
        if not self.fine_tune:
            return EmbeddingNetwork(stack, samples, plan, embed)

        def make_module() -> TransformerModule:
            # Training changes the weights, so it must not use the shared copy of the model.
            own_copy = Embedder(model)
            return TransformerModule(
                own_copy.model, own_copy.prompt(as_texts(samples[0].inputs).role)
            )

        def tokenised(inputs: Inputs) -> RaggedBatch:
            texts, shared = as_texts(inputs), load_embedder(model, stack.device)
            return RaggedBatch.of(shared.tokenise(texts.values, texts.role))

        return ModuleNetwork(
            stack,
            samples,
            plan,
            make_module,
            tokenised,
            learning_rate=self.fine_tune_rate,
            max_rows=None,
        )


class RawText(Encoder):
    """The texts as they are, for audits. One attacker reads the words, and the rest a digest."""

    name = "words"
    reads = ("text",)
    shares_the_text = True

    def undefended(self, samples: Sequence[Sample], setup: TrainingSetup) -> list[Encode]:
        return [_fit_lsa(texts_of(sample.inputs)) for sample in samples]


def _fit_lsa(training_texts: Sequence[str]) -> Encode:
    """Fits latent semantic analysis. Each vector also holds the length of its text."""
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer

    # The two added marks keep the vocabulary from being empty.
    tfidf = TfidfVectorizer(analyzer=lambda text: ["^", "$", *words(text)], sublinear_tf=True)
    counts = tfidf.fit_transform(training_texts)
    svd = TruncatedSVD(min(LSA_COMPONENTS, counts.shape[1] - 1), random_state=0).fit(counts)

    def encode(inputs: Inputs) -> Floats:
        texts = texts_of(inputs)
        return np.column_stack([svd.transform(tfidf.transform(texts)), list(map(len, texts))])

    return encode
