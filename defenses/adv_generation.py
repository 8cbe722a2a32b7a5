"""Adversarial generation (Coavoux et al. 2018).

A generator learns to rebuild the input from the representation. The encoder is trained to solve
the tasks, and to make the generator fail. If there is no task, the encoder is trained to keep each
row's nearest neighbours instead.
"""

from dataclasses import replace
from typing import Any, ClassVar

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from veilbench.core.defense import Rows, along
from veilbench.core.plugin import Layers
from veilbench.models.adversarial import (
    Adversarial,
    EncoderShape,
    Head,
    Neighbourhoods,
    TrainingPlan,
)
from veilbench.models.frozen import FrozenCorrectedMap, ScaledInputs

SIZE_WITHOUT_TASK = 64
# With a larger weight, no strength in the grid moves the encoder off the principal components.
NEIGHBOURS_WEIGHT = 0.01
# Without a task, `head_steps` is multiplied by this. With fewer steps, the encoder changes faster
# than the generator can follow, and hides nothing.
GENERATOR_STEPS_WITHOUT_TASK = 4


class AdversarialGeneration(Adversarial):
    """An encoder hinders a generator that rebuilds the input; needs no secrets."""

    name = "adv-generation"
    paper = "Coavoux et al. 2018, Privacy-preserving Neural Representations of Text"
    version: ClassVar = 1
    grid = along("strength", 0.01, 0.1, 1, 3)

    defaults_for: ClassVar = {family: {"strength": 1.0} for family in ("text", "pretrained")}

    strength: float = Field(0.1, ge=0, le=1000)
    """Weight of hindering the generator, against 1 for the task, or else 0.01 for neighbours."""
    generator_layers: Layers = (100, 50)
    """The generator's hidden layers."""
    size_without_task: int = Field(SIZE_WITHOUT_TASK, ge=1, le=4096)
    """Replaces `size` when there is no task, since neighbours need many more values."""

    @model_serializer(mode="wrap")
    def _without_default_size(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leaves `size_without_task` out of a record while it has its default.

        Records are looked up by their settings, and those of runs with tasks do not have this one.
        """
        settings: dict[str, Any] = dump(self)
        if self.size_without_task == SIZE_WITHOUT_TASK:
            settings.pop("size_without_task", None)
        return settings

    def terms(self) -> tuple[Head, ...]:
        return (
            Head("tasks", self.ally_layers, 1.0),
            Head("inputs", self.generator_layers, -self.strength),
        )

    def plan(self, rows: Rows) -> TrainingPlan:
        plan = super().plan(rows)
        if rows.tasks:
            return plan
        _, generator = self.terms()
        return replace(
            plan,
            shape=EncoderShape(self.size_without_task, self.encoder_layers, keeps_distances=True),
            terms=(Neighbourhoods(NEIGHBOURS_WEIGHT), generator),
            head_steps=self.head_steps * GENERATOR_STEPS_WITHOUT_TASK,
            settle=True,
            best_epoch=False,
        )


# The classes that a saved release may hold, under their stored names.
SAVED_PARTS = {"scaled-inputs": ScaledInputs, "corrected-map": FrozenCorrectedMap}
