"""The encoders that are trained from scratch on texts or events."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from veilbench.core.encoder import Sample, TrainingSetup, cut_short
from veilbench.core.inputs import Events, Inputs, texts_of
from veilbench.models.encoders.sequences.inputs import EventInputs, Vocabulary, first_words
from veilbench.models.trainable import Network, Shape, Trainable

if TYPE_CHECKING:
    from veilbench.models.stack import Stack

ACTION_EMBEDDING = 8


class Lstm(Trainable):
    """The last state of an LSTM over words or events. Undefended, it is trained for the task."""

    name = "lstm"
    reads = ("text", "events")
    attends: ClassVar[bool] = False
    defaults_for: ClassVar = {"events": {"units": 32, "task_epochs": 12, "most_steps": 500}}

    units: int = Field(64, ge=1, le=4096)
    """Values in the LSTM's state."""
    task_epochs: int = Field(8, ge=1, le=10_000)
    """Passes over the rows for the undefended encoder, and the default for a defense's."""
    most_steps: int = Field(300, ge=1, le=100_000)
    """Words or events read from the start of each row."""
    word_size: int = Field(32, ge=1, le=4096)
    """Text: values in a word's embedding."""
    word_dropout: float = Field(0.3, ge=0, lt=1)
    """Text: the share of words hidden during training."""
    video_size: int = Field(4, ge=0, le=4096)
    """Events: values in the learned vector for the video, which joins the representation."""
    time: Literal["relative", "absolute"] = "relative"
    """Events: count time from a row's first event, or from 1970 as Yang et al. do."""

    @property
    def stacks(self) -> bool:
        return False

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
        most = self.most_steps
        if isinstance(inputs, Events):
            return cut_short(int(np.sum(inputs.steps.lengths > most)), inputs, f"{most} events")
        long = (text for text in texts_of(inputs) if len(text) > most)
        count = sum(len(first_words(text, most + 1)) > most for text in long)
        return cut_short(count, inputs, f"{most} words and marks")

    def network(self, stack: "Stack", samples: Sequence[Sample], shape: Shape) -> Network:
        from veilbench.models.encoders.sequences.network import SequenceNetwork
        from veilbench.models.encoders.sequences.recurrent import Recurrent

        inputs = samples[0].inputs
        reader = partial(Recurrent, units=self.units, attends=self.attends)
        if isinstance(inputs, Events):
            prepare = EventInputs.fit(inputs, self.time == "absolute", self.most_steps)
            reader = partial(reader, len(inputs.actions), prepare.columns, ACTION_EMBEDDING)
            reader = partial(reader, items=inputs.items, item_size=self.video_size)
            return SequenceNetwork(stack, inputs, shape, prepare, reader)
        vocabulary = Vocabulary.fit(inputs, self.most_steps)
        reader = partial(
            reader, vocabulary.tokens, 0, self.word_size, word_dropout=self.word_dropout
        )
        return SequenceNetwork(stack, inputs, shape, vocabulary, reader)


class LstmAttention(Lstm):
    """The mean of an LSTM's states, weighted by additive attention."""

    name = "lstm-attention"
    attends = True
