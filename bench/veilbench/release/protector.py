"""`Protector`: any defense as a scikit-learn transformer, which can be saved and loaded."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from veilbench.core.defense import Defense
from veilbench.core.errors import DivergedError, InputError
from veilbench.core.inputs import Table
from veilbench.core.parallel import as_guest
from veilbench.core.spec import RunSpec
from veilbench.io.cells import texts
from veilbench.io.features import Feature
from veilbench.io.frame import Column, Frame
from veilbench.io.memory import TITLE, aligned, flat_columns, is_table, unsure_match
from veilbench.io.roles import Roles, assign_roles
from veilbench.release import saving
from veilbench.release.fitting import fit_real_release, released_table, released_values
from veilbench.release.holdout import row_hashes
from veilbench.release.loading import LoadedRelease, load_release
from veilbench.release.preparing import with_public_categories
from veilbench.release.saving import SavedRelease, sha256_of
from veilbench.release.validation import (
    UNNAMED,
    WARNING_FILTERS,
    InputValidator,
    ValidatedInput,
    as_in_a_file,
    columns_given,
    has_names,
    sized,
)
from veilbench.release.warnings import limits_on_fitted_rows, release_warnings, uncovered
from veilbench.report.proof import is_proved
from veilbench.runner.resolve import resolve
from veilbench.stats.arrays import Floats, Ints


class Watch:
    """`guarantee` is the checked one, since anyone can edit the stored sentence."""

    def __init__(self, saved: SavedRelease, guarantee: str | None) -> None:
        self.saved = saved
        leaks = saved.proof.record.leakage if saved.proof else {}
        self.unproved = [name for name, leak in leaks.items() if not is_proved(leak)]
        self.proof = saved.proof if len(self.unproved) < len(leaks) else None
        self.limits = saved.limits
        self.fitted_rows = saved.fitted_rows
        if guarantee and not self.limits:
            self.limits = (f"The release was fitted on these rows. Guarantee: {guarantee}",)
            self.fitted_rows = saved.proof.fitted_rows if saved.proof else None

    def of_release(self) -> Iterator[str]:
        """What holds for any rows."""
        lists_categories = self.saved.lists_categories
        yield from (e.text for e in uncovered(lists_categories, self.saved.features, (), False))
        if self.unproved:
            yield f"This release is not proved: it has no ceiling on {', '.join(self.unproved)}."

    def of_rows(self, taken: ValidatedInput) -> Iterator[str]:
        table, proof = taken.table, self.proof
        hashes = row_hashes(table) if proof or self.fitted_rows is not None else np.zeros(0, int)
        if self.fitted_rows is not None:
            yield from self.limits if _any_among(hashes, self.fitted_rows) else ()
        elif self.limits and sha256_of(table) == self.saved.fitted_on_sha256:
            yield from self.limits
        if proof and ((proof.person and taken.frame) or _any_among(hashes, proof.fitted_rows)):
            # Columns without names cannot say who their people are.
            proof = proof if taken.frame else replace(proof, person=None)
            frame = taken.frame or Frame(TITLE, [Column(UNNAMED, table.values)])
            yield from (f"This batch is not proved. {gap}" for gap in proof.gaps(frame, table, ()))


def _any_among(hashes: Ints, ordered: Ints) -> bool:
    """np.isin would sort all the fitted rows again for each call."""
    return bool(np.any(ordered.take(ordered.searchsorted(hashes), mode="clip") == hashes))


SETTING = "settings__"
NOISY = ("laplace", "bottleneck", "channel", "metric-noise")


class Protector(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fits a defense with `y` as its task and `sensitive_features` as its secrets.

    `random_state` seeds the fitting alone. Noise in `transform` is never seeded.
    A search can vary one setting, as in `settings__epsilon`. Once fitted, it can be shared by
    threads.
    """

    __metadata_request__fit: ClassVar = {"sensitive_features": True}

    def __init__(
        self,
        defense: str | type[Defense] = "bottleneck",
        settings: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.defense, self.settings, self.random_state = defense, settings, random_state

    def set_params(self, **params: Any) -> Self:
        single = [key for key in params if key.startswith(SETTING)]
        changed = {key.removeprefix(SETTING): params.pop(key) for key in single}
        super().set_params(**params)
        if changed:
            self.settings = {**(self.settings or {}), **changed}
        return self

    def fit(self, X: Any, y: Any = None, *, sensitive_features: Any = None) -> Self:
        spec = RunSpec(self.defense, ["linear"], settings=self.settings or {})
        defense = resolve(spec, for_real_release=True).defense
        # In scikit-learn, an array always goes by position.
        for unsure in unsure_match(X, y, sensitive_features) if hasattr(X, "reindex") else ():
            warnings.warn(unsure.text, stacklevel=2)
        X, y, sensitive_features = aligned(X, y, sensitive_features)
        given = columns_given(X)
        secrets, tasks = _labels(sensitive_features, "sensitive"), _labels(y, "y")
        roles = Roles(
            [column.name for column in secrets],
            [column.name for column in tasks],
            features=[column.name for column in given],
            least_class_size=1,
            # As in scikit-learn, whole numbers are classes.
            unbinned=[each.name for each in secrets + tasks if not _has_fractions(each)],
        )
        if len(frame := Frame(TITLE, given + secrets + tasks)) == 1 and secrets + tasks:
            raise InputError("X has 1 sample, and labels need two classes.")
        parts = with_public_categories(frame, assign_roles(frame, roles, "release"), defense)
        if parts.table is None:
            raise InputError("X has no columns.")
        cautions = [each.text for each in release_warnings(defense, parts, roles, frame)]
        # A seed would undo the noise that a guarantee rests on, as in the ranges of laplace.
        rng = None if defense.guarantee() else _rng(self.random_state)
        release = fit_real_release(defense, parts.every_row, rng=rng)
        for note in (*parts.dataset.notes[1:], *cautions, *release.warnings):
            warnings.warn(note, stacklevel=2)
        limits = limits_on_fitted_rows(defense, parts.dataset, roles) if defense.guarantee() else []
        features = parts.features if is_table(X) else as_in_a_file(parts.features)
        named = Table(parts.table.values, tuple(name for each in features for name in each.names))
        saved = SavedRelease.of(
            defense,
            release,
            named,
            features=features,
            columns=len(given),
            limits=tuple(each.text for each in limits),
        )
        columns = released_table(release, parts.table.take(np.arange(1))).columns
        loaded = LoadedRelease(saved, type(defense), defense.guarantee(), columns)
        self._adopt(loaded, parts.features, is_table(X))
        self.__dict__.pop("feature_names_in_", None)
        if is_table(X) and all(isinstance(key, str) for key in getattr(X, "column_names", X)):
            self.feature_names_in_ = np.array([column.name for column in given], object)
        return self

    def transform(self, X: Any) -> Floats:
        """One row gives one vector, and a batch gives a matrix. Where the release has a single
        column, a flat list is a batch."""
        taken = self._taken(X)
        _warn(self._watch.of_rows(taken), stacklevel=4)
        released = _applied(partial(released_values, self.release_), taken)
        own = getattr(self, "_sklearn_output_config", {})
        if taken.alone and own.get("transform", get_config()["transform_output"]) != "default":
            import pandas as pd

            # `set_output` promises a table, which must not get a lone Series' index.
            return pd.DataFrame(released[None])  # type: ignore[no-any-return]
        return released

    def queries(self, X: Any) -> Floats:
        """As `transform`, with most of any noise averaged away, to search the released rows.

        It protects nothing: never store or share what it gives.
        """
        taken = self._taken(X)
        release, rng = self.release_, np.random.default_rng(0)
        return _applied(lambda table: release.averaged(release.vectors(table), rng), taken)

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Saves the release for `veilbench.load` or `bench protect --load`.

        It replaces an earlier release only with `overwrite`. Guard the folder as you do the rows.
        """
        check_is_fitted(self)
        path = _folder(folder)
        # No protected file is written, so the one that is named here is in nothing's way.
        saving.check_folder(path, (), path / "rows", overwrite)
        saving.write(saving.packed(self._saved, self._defense or Defense), path)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        check_is_fitted(self)
        return np.array(self.columns_, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.non_deterministic = self.defense in NOISY
        return tags

    def _adopt(self, loaded: LoadedRelease, features: tuple[Feature, ...], by_name: bool) -> None:
        saved = self._saved = loaded.saved
        self._defense, self._watch = loaded.defense, Watch(saved, loaded.guarantee)
        self._intake = InputValidator(type(self).__name__, features, by_name, saved.text)
        self.release_, self.features_ = saved.release, features
        self.n_features_in_, self.columns_ = self._intake.width, loaded.released_columns

    def _taken(self, X: Any) -> ValidatedInput:
        check_is_fitted(self)
        return self._intake(X)


def load(folder: str | PathLike[str], defense: str | type[Defense] | None = None) -> Protector:
    """The release that `bench protect --save` or `Protector.save` wrote, fitted and ready.

    It runs no code from the folder, so a plug-in's release needs its class as `defense`.
    """
    with as_guest():
        loaded = load_release(_folder(folder), defense)
    saved = loaded.saved
    protector = Protector(defense or saved.defense, dict(saved.settings))
    protector._adopt(loaded, saved.features, by_name := has_names(saved.features))
    if by_name:
        protector.feature_names_in_ = np.array([each.column for each in saved.features], object)
    _warn(protector._watch.of_release(), stacklevel=3)
    return protector


def _applied(release: Callable[[Table], Floats], taken: ValidatedInput) -> Floats:
    try:
        with as_guest():
            values = release(taken.table)
    except DivergedError as error:
        raise InputError(f"The release cannot be applied to X. {error}") from None
    return values[0] if taken.alone else values


def _warn(notes: Iterable[str], stacklevel: int) -> None:
    for note in notes:
        with WARNING_FILTERS:
            warnings.warn(note, stacklevel=stacklevel)


def _folder(given: object) -> Path:
    if not isinstance(given, str | PathLike) or given == "":
        raise InputError(f"Give the path of a release's folder, not {given!r}.")
    return Path(given).expanduser()


def _labels(values: Any, role: str) -> list[Column]:
    """Under names of their own, so that no column of X is taken for one of them."""
    columns = () if values is None else flat_columns(sized(values), role)
    return [replace(column, name=f"{role}[{number}]") for number, column in enumerate(columns)]


def _has_fractions(column: Column) -> bool:
    return any("." in text for text in texts(column))


def _rng(state: Any) -> np.random.Generator | None:
    if isinstance(state, np.random.RandomState):
        state = state.randint(2**31, size=4)
    return None if state is None else np.random.default_rng(state)
