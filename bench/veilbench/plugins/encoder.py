"""What the protocol needs from an encoder."""

from collections.abc import Sequence
from typing import Any, ClassVar

from veilbench.data.dataset import Inputs
from veilbench.plugins.defense import Encode, Sample, TrainingSetup
from veilbench.plugins.plugin import Plugin


class Encoder(Plugin):
    """Turns some kinds of input into vectors."""

    reads: ClassVar[tuple[str, ...]]
    shares_the_text: ClassVar[bool] = False

    @property
    def title(self) -> str:
        """As it is typed after --encoder."""
        return self.name

    @property
    def stacks(self) -> bool:
        """Whether several of its networks can train as one."""
        return True

    @property
    def learns_undefended(self) -> bool:
        """Whether even its undefended vectors come from training on the rows."""
        return not self.stacks

    def family(self, kind: str) -> str:
        """Names the defaults that suit it, in a defense's `defaults_for`."""
        return kind

    def revision(self) -> str | None:
        """The commit of the model that it takes from a hub."""
        return None

    def suggested(self, kind: str) -> dict[str, Any]:
        """Settings that suit it, for any defense that has them."""
        return {}

    def notes(self, inputs: Inputs, setup: TrainingSetup) -> list[str]:
        """What a reader should know about how it treats these rows."""
        return []

    def undefended(self, samples: Sequence[Sample], setup: TrainingSetup) -> list[Encode]:
        """For each sample, the vectors that someone with no thought for privacy would share."""
        raise NotImplementedError


def cut_short(count: int, inputs: Inputs, limit: str) -> list[str]:
    return [f"{count:,} of {len(inputs):,} rows were cut to {limit}."] if count else []
