"""A column of text, embedded by a frozen model before it meets the defense."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from veilbench.core.errors import InputError
from veilbench.core.inputs import cleaned
from veilbench.core.progress import Progress, unreported
from veilbench.io import cells
from veilbench.io.frame import Column, Frame

if TYPE_CHECKING:
    from veilbench.models.encoders.pretrained.hub import Model

PREFIX = "hf:"


@dataclass(frozen=True)
class TextEmbedding:
    column: str
    model: str
    # Of the model's files. Another model's vectors would go through the release unprotected.
    sha256: str

    @classmethod
    def of(cls, column: str, encoder: str) -> "TextEmbedding":
        from veilbench.models.encoders.pretrained.hub import find_model

        model = encoder.removeprefix(PREFIX)
        return cls(column, model, find_model(model).sha256)

    @property
    def feature(self) -> str:
        """The name of the column of vectors."""
        return f"{self.column} embedding"

    def _model(self) -> "Model":
        from veilbench.models.encoders.pretrained.hub import find_model

        if (model := find_model(self.model)).sha256 != self.sha256:
            raise InputError(
                f"{self.model} is not the model that the release was fitted with: its files have "
                "changed. Fit the release again."
            )
        return model

    def added_to(
        self, frame: Frame, device: str = "cpu", progress: Progress = unreported, cache: bool = True
    ) -> Frame:
        """Without `cache`, no unprotected vector reaches the disk."""
        from veilbench.models.encoders.pretrained.embeddings import Embed, loaded

        texts = [*map(cleaned, cells.texts(frame.find(self.column)))]
        if cache:
            vectors = Embed(self._model(), device, progress).with_cuts(texts)[0]
        else:
            vectors = loaded(self._model(), device).embed(texts)
        return replace(frame, columns=[*frame.columns, Column(self.feature, vectors)])
