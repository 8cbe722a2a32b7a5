"""Embeds a column of text with a frozen model, so that a defense can act on its vectors."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from veilbench.core.errors import InputError
from veilbench.core.inputs import Texts, cleaned
from veilbench.core.progress import Progress, unreported
from veilbench.io import cells
from veilbench.io.dataframe import Column, Frame

if TYPE_CHECKING:
    from veilbench.models.hub import PretrainedModel

PREFIX = "hf:"


@dataclass(frozen=True)
class TextEmbedding:
    """A column of text and the model that embeds it, as a saved release stores them."""

    column: str
    model: str
    # The hash of the model's files. Another model's vectors would be released unprotected.
    sha256: str

    @classmethod
    def of(cls, column: str, encoder: str) -> "TextEmbedding":
        from veilbench.models.hub import find_model

        model = encoder.removeprefix(PREFIX)
        return cls(column, model, find_model(model).sha256)

    @property
    def feature(self) -> str:
        """The name of the column of vectors."""
        return f"{self.column} embedding"

    def _model(self) -> "PretrainedModel":
        """Finds the model, and checks that its files are those of the fit."""
        from veilbench.models.hub import find_model

        if (model := find_model(self.model)).sha256 != self.sha256:
            raise InputError(
                f"{self.model} is not the model that the release was fitted with: its files have "
                "changed. Fit the release again."
            )
        return model

    def added_to(
        self, frame: Frame, device: str = "cpu", progress: Progress = unreported, cache: bool = True
    ) -> Frame:
        """Returns the frame with a column of vectors. Without `cache`, none stays in memory."""
        from veilbench.models.pretrained import CachedEmbedder, load_embedder

        texts = [*map(cleaned, cells.texts(frame.find(self.column)))]
        if cache:
            vectors = CachedEmbedder(self._model(), device, progress).with_cuts(
                Texts(tuple(texts))
            )[0]
        else:
            vectors = load_embedder(self._model(), device).embed(texts)
        return replace(frame, columns=[*frame.columns, Column(self.feature, vectors)])
