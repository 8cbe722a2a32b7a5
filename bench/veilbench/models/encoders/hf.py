"""Pretrained text encoders."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pydantic import Field

from veilbench.core.encoder import Sample, TrainingSetup, cut_short
from veilbench.core.inputs import Inputs, texts_of
from veilbench.core.release import Encode
from veilbench.models.encoders.pretrained.embeddings import Embed, loaded
from veilbench.models.encoders.pretrained.hub import find_model
from veilbench.models.trainable import Network, Shape, Trainable

if TYPE_CHECKING:
    from veilbench.models.stack import Stack


class Pretrained(Trainable):
    """A Hugging Face encoder, as hf:MODEL, by name or folder. Defenses learn on top of it."""

    name = "hf"
    reads = ("text",)

    model: str = Field(min_length=1)
    """The part after hf:. A name on the hub may end in @REVISION."""
    fine_tune: bool = False
    """Train its weights too. Undefended, they are trained for the task."""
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
        shared = {"ally_layers": (32,), "generator_layers": (64,), "best_epoch": True}
        if self.fine_tune:
            own = {"size": 0, "encoder_layers": (), "epochs": self.task_epochs, "batch": 32}
        else:
            own = {"size": 32, "encoder_layers": (128,), "epochs": 10, "batch": 128}
        return shared | own | {"learning_rate": 0.002}

    def notes(self, inputs: Inputs, setup: TrainingSetup) -> list[str]:
        if self.fine_tune:
            count = sum(loaded(find_model(self.model), setup.device).too_long(texts_of(inputs)))
        else:
            count = int(self._embed(setup).with_cuts(texts_of(inputs))[1].sum())
        return cut_short(count, inputs, "the model's limit of tokens")

    def _embed(self, setup: TrainingSetup) -> Embed:
        return Embed(find_model(self.model), setup.device, setup.progress)

    def undefended(self, samples: Sequence[Sample], setup: TrainingSetup) -> list[Encode]:
        if self.fine_tune:
            return super().undefended(samples, setup)
        return [self._embed(setup)] * len(samples)

    def network(self, stack: "Stack", samples: Sequence[Sample], shape: Shape) -> Network:
        from veilbench.models.encoders.pretrained.embedder import Embedder
        from veilbench.models.encoders.pretrained.networks import OnEmbeddings
        from veilbench.models.encoders.sequences.network import SequenceNetwork

        model = find_model(self.model)
        if self.fine_tune:
            prepare, reader = loaded(model, stack.device).steps, lambda: Embedder(model)
            inputs = samples[0].inputs
            return SequenceNetwork(stack, inputs, shape, prepare, reader, self.fine_tune_rate)
        return OnEmbeddings(Embed(model, stack.device), stack, samples, shape)
