"""Any defense as a scikit-learn transformer."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from veilbench.base.arrays import Floats
from veilbench.base.errors import InputError
from veilbench.plugins.defense import Defense
from veilbench.protect.protection import Protection
from veilbench.running.requests import Request
from veilbench.tables.cells import texts
from veilbench.tables.features import encode_features
from veilbench.tables.frame import Column, Frame
from veilbench.tables.memory import TITLE, columns_of, flat_columns
from veilbench.tables.roles import Roles, assign_roles


class Protector(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fits a defense with `y` as its task and `sensitive_features` as its secrets.

    `random_state` seeds the fitting alone. Noise in `transform` is never seeded.
    """

    __metadata_request__fit: ClassVar = {"sensitive_features": True}

    def __init__(
        self,
        defense: str | type[Defense] = "bottleneck",
        settings: Mapping[str, Any] | None = None,
        random_state: int | None = None,
    ) -> None:
        self.defense, self.settings, self.random_state = defense, settings, random_state

    def fit(self, X: Any, y: Any = None, *, sensitive_features: Any = None) -> Self:
        defense = Request(self.defense, ["linear"], settings=self.settings or {}).cell().defense
        given = columns_of(X, "features")
        secrets, tasks = _labels(sensitive_features, "sensitive"), _labels(y, "y")
        roles = Roles(
            [column.name for column in secrets],
            [column.name for column in tasks],
            features=[column.name for column in given],
            least_class_rows=1,
            # As in scikit-learn, whole numbers are classes.
            unbinned=[each.name for each in secrets + tasks if not _has_fractions(each)],
        )
        parts = assign_roles(Frame(TITLE, given + secrets + tasks), roles)
        for note in parts.dataset.notes[1:]:
            warnings.warn(note, stacklevel=2)
        if parts.table is None:
            raise InputError("X has no columns.")
        rng = None if self.random_state is None else np.random.default_rng(self.random_state)
        self.features_ = parts.features
        self.protection_ = Protection.fit(defense, parts.dataset, rng=rng)
        self.n_features_in_ = sum(f.width if f.kind == "vector" else 1 for f in parts.features)
        self.columns_ = self.protection_(parts.table.take(np.arange(1))).columns
        return self

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        frame = Frame(TITLE, columns_of(X, "features"))
        return self.protection_(encode_features(frame, self.features_)).values

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        check_is_fitted(self)
        return np.array(self.columns_, object)


def _labels(values: Any, role: str) -> list[Column]:
    """Under names of their own, so that no column of X is taken for one of them."""
    columns = () if values is None else flat_columns(values, role)
    return [replace(column, name=f"{role}[{number}]") for number, column in enumerate(columns)]


def _has_fractions(column: Column) -> bool:
    return any("." in text for text in texts(column))
