"""Offers any defense as a scikit-learn transformer, which can be saved and loaded."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from veilbench.core.arguments import check_argument
from veilbench.core.defense import Defense
from veilbench.core.errors import DivergedError, InputError
from veilbench.core.formatting import count
from veilbench.core.inputs import Table
from veilbench.core.parallel import as_guest
from veilbench.core.spec import RunSpec
from veilbench.core.versions import is_built_in
from veilbench.core.warnings import WarningKind
from veilbench.datasets.tables.features import Feature
from veilbench.datasets.tables.groups import person_numbers
from veilbench.datasets.tables.in_memory import (
    TITLE,
    align_by_index,
    alignment_warnings,
    flat_columns,
    is_table,
)
from veilbench.datasets.tables.roles import Roles, assign_roles
from veilbench.io.cells import texts
from veilbench.io.dataframe import Column, Frame
from veilbench.release import saving
from veilbench.release.fitting import (
    fit_real_release,
    people_needed,
    released_table,
    released_values,
)
from veilbench.release.holdout import row_hashes
from veilbench.release.loading import LoadedRelease, load_release
from veilbench.release.output import fitted_row_warnings, release_warnings, unprotected_warnings
from veilbench.release.preparing import with_public_categories
from veilbench.release.saving import SavedRelease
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
from veilbench.report.proof import is_proved
from veilbench.runner.resolve import resolve
from veilbench.stats.arrays import Floats, Ints

SETTING_PREFIX = "settings__"
# These give another result on each call, which scikit-learn's tags must say.
RANDOM_DEFENSES = ("laplace", "bottleneck", "channel", "metric-noise")
WITHOUT_PEOPLE = "Say whose each row is, with `person`."
RandomState = int | np.random.RandomState | np.random.Generator | None


class _GuaranteeWarnings:
    """Warns where a release's guarantee or ceilings do not cover the rows that it is given.

    `guarantee` must be the one that was read from the noise, since anyone can edit a stored one.
    """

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
        """Yields the warnings that hold for any rows."""
        saved = self.saved
        for warning in unprotected_warnings(saved.lists_categories, saved.features, (), False):
            yield warning.text
        if self.unproved:
            yield f"This release is not proved: it has no ceiling on {', '.join(self.unproved)}."

    def of_rows(self, validated: ValidatedInput, people: Column | None) -> Iterator[str]:
        """Yields the warnings for a batch that holds fitted rows or people."""
        table, frame, proof = validated.table, validated.frame, self.proof
        if proof and proof.person and people:
            frame = Frame(TITLE, [replace(people, name=proof.person)])
        # Hashing each row is slow, so it is done only where there are hashes to compare with.
        hashes = row_hashes(table) if proof or self.fitted_rows is not None else np.zeros(0, int)
        if self.fitted_rows is not None:
            if _any_among(hashes, self.fitted_rows):
                yield from self.limits
        elif self.limits and self.saved.was_fitted_on(table):
            yield from self.limits
        if proof and ((proof.person and frame) or _any_among(hashes, proof.fitted_rows)):
            if not frame:
                # Columns without names cannot say who their people are.
                proof = replace(proof, person=None)
                frame = Frame(TITLE, [Column(UNNAMED, table.values)])
            for gap in proof.gaps(frame, table, ()):
                yield f"This batch is not proved. {gap}"


def _any_among(hashes: Ints, ordered: Ints) -> bool:
    """Searches sorted hashes for any of `hashes`. np.isin would sort them again on each call."""
    return bool(np.any(ordered.take(ordered.searchsorted(hashes), mode="clip") == hashes))


class Protector(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Any defense as a scikit-learn transformer. It runs no audit.

    Once it is fitted, several threads can use it.

    Args:
        defense: A name, or a subclass of `Defense`.
        settings: The defense's settings. A search can vary one, as in `settings__epsilon`.
        random_state: Seeds the fit. The noise of `transform` is never seeded.
    """

    __metadata_request__fit: ClassVar = {"sensitive_features": True, "person": True}
    __metadata_request__transform: ClassVar = {"person": True}

    def __init__(
        self,
        defense: str | type[Defense] = "bottleneck",
        settings: Mapping[str, Any] | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.defense, self.settings, self.random_state = defense, settings, random_state

    def set_params(self, **params: Any) -> Self:
        """Sets parameters. `settings__NAME` changes one setting and keeps the others."""
        single = [key for key in params if key.startswith(SETTING_PREFIX)]
        changed = {key.removeprefix(SETTING_PREFIX): params.pop(key) for key in single}
        super().set_params(**params)
        if changed:
            self.settings = {**(self.settings or {}), **changed}
        return self

    def fit(
        self, X: Any, y: Any = None, *, sensitive_features: Any = None, person: Any = None
    ) -> Self:
        """Fits the defense on every row of `X`.

        Args:
            X: The rows, as an array or a table.
            y: The task that the rows must still predict.
            sensitive_features: The secrets. One with the same values as `person` is the identity.
            person: Whose each row is, as values or as the name of a column of `X`. With it, a
                stored category or threshold needs five people, and not only five rows.
        """
        chosen = check_argument("defense", self.defense, str | type[Defense])
        settings = check_argument("settings", self.settings, dict[str, Any] | None)
        seed = check_argument("random_state", self.random_state, RandomState)
        spec = RunSpec(chosen, ["linear"], settings=settings or {})
        defense = resolve(spec, for_real_release=True).defense
        if defense.per_bag and person is None:
            raise people_needed(defense.name, WITHOUT_PEOPLE)
        labels = y, sensitive_features, person
        # In scikit-learn, an array is always matched by position, so only an index can mismatch.
        if hasattr(X, "reindex"):
            _warn((each.text for each in alignment_warnings(X, *labels)), stacklevel=3)
        X, y, sensitive_features, person = align_by_index(X, *labels)
        given = columns_given(X)
        secrets, tasks = _label_columns(sensitive_features, "sensitive"), _label_columns(y, "y")
        frame, ids = Frame(TITLE, given + secrets + tasks), None
        if isinstance(person, str):
            ids = frame.find(person)
        elif person is not None:
            ids = _person_column(person)
            frame = Frame(TITLE, [*frame.columns, ids])
        # A secret with the same values as `person` is the identity.
        identity = (each for each in secrets if ids and texts(each) == texts(ids))
        people = next(identity, ids)
        roles = Roles(
            [column.name for column in secrets],
            [column.name for column in tasks],
            person=people.name if people else None,
            features=[column.name for column in given if column is not ids],
            min_class_size=1,
            # As in scikit-learn, whole numbers are classes.
            unbinned=[each.name for each in secrets + tasks if not _has_fractions(each)],
        )
        if len(frame) == 1 and (secrets or tasks):
            raise InputError("X has 1 sample, and labels need two classes.")
        assigned = with_public_categories(frame, assign_roles(frame, roles, "release"), defense)
        if assigned.table is None:
            raise InputError("X has no columns.")
        disclosures = [each.text for each in release_warnings(defense, assigned, roles, frame)]
        # A seed would undo the noise that a guarantee rests on, as in the ranges of laplace.
        rng = None if defense.guarantee() else _rng(seed)
        release = fit_real_release(defense, assigned.every_row, rng=rng)
        doubts = [w.text for w in assigned.reading_warnings if w.kind == WarningKind.SUSPECT_COLUMN]
        _warn([*assigned.dataset.notes[1:], *doubts, *disclosures, *release.warnings], stacklevel=3)
        limits = []
        if defense.guarantee():
            limits = fitted_row_warnings(defense, assigned.dataset, roles)
        features = assigned.features if is_table(X) else as_in_a_file(assigned.features)
        names = tuple(name for each in features for name in each.names)
        saved = SavedRelease.of(
            defense,
            release,
            Table(assigned.table.values, names),
            features=features,
            columns=len(given),
            person=person if isinstance(person, str) else None,
            limits=tuple(each.text for each in limits),
        )
        bags = assigned.every_row.person
        first = np.flatnonzero(bags == bags[0]) if release.per_bag else np.arange(1)
        columns = released_table(release, assigned.table.take(first), bags[first]).columns
        loaded = LoadedRelease(saved, type(defense), defense.guarantee(), columns)
        self._set_fitted(loaded, assigned.features, is_table(X))
        self.__dict__.pop("feature_names_in_", None)
        if is_table(X) and all(isinstance(key, str) for key in getattr(X, "column_names", X)):
            self.feature_names_in_ = np.array(roles.features, object)
        return self

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Floats:
        """Fits the defense, and releases the same rows. `person` reaches both steps."""
        for_transform = {key: value for key, value in fit_params.items() if key == "person"}
        return self.fit(X, y, **fit_params).transform(X, **for_transform)

    def transform(self, X: Any, *, person: Any = None) -> Floats:
        """Releases rows: one row gives one vector, and a batch gives a matrix.

        Where the release takes a single column, a flat list is a batch. A per-bag defense needs
        `person`, unless `X` has the column of people that it was fitted with.
        """
        validated, people = self._validated(X, person)
        _warn(self._warnings.of_rows(validated, people), stacklevel=4)
        bags = _bags(people)
        released = _apply(lambda table: released_values(self.release_, table, bags), validated)
        config = getattr(self, "_sklearn_output_config", {})
        container = config.get("transform", get_config()["transform_output"])
        if validated.alone and container != "default":
            import pandas as pd

            # `set_output` promises a table, which must not get a lone Series' index.
            return pd.DataFrame(released[None])  # type: ignore[no-any-return]
        return released

    def queries(self, X: Any, *, person: Any = None) -> Floats:
        """Releases queries for a search of released rows, with most of any noise averaged away.

        It protects nothing: never store or share what it gives.
        """
        validated, people = self._validated(X, person)
        release, rng, bags = self.release_, np.random.default_rng(0), _bags(people)
        return _apply(
            lambda table: release.averaged(release.vectors(table), rng, bags=bags), validated
        )

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Saves the release for `veilbench.load` or `bench protect --load`.

        It replaces an earlier release only with `overwrite`. Guard the folder as you do the rows.
        """
        check_is_fitted(self)
        path = _folder(folder)
        saving.check_folder(path, overwrite=overwrite)
        saving.write(saving.packed(self._saved, self._defense or Defense), path)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        check_is_fitted(self)
        return np.array(self.columns_, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        tags.non_deterministic = self.defense in RANDOM_DEFENSES
        return tags

    def _set_fitted(
        self, loaded: LoadedRelease, features: tuple[Feature, ...], by_name: bool
    ) -> None:
        saved = self._saved = loaded.saved
        self._defense, self._warnings = loaded.defense, _GuaranteeWarnings(saved, loaded.guarantee)
        self._validator = InputValidator(type(self).__name__, features, by_name, saved.text)
        self.release_, self.features_ = saved.release, features
        self.n_features_in_, self.columns_ = self._validator.width, loaded.released_columns

    def _validated(self, X: Any, person: Any) -> tuple[ValidatedInput, Column | None]:
        """Returns the rows, and their people if those are given or the release needs them."""
        check_is_fitted(self)
        validated = self._validator(X)
        if person is None and self.release_.per_bag:
            person = self._saved.person if is_table(X) else None
            if person is None:
                raise people_needed(self._saved.defense, WITHOUT_PEOPLE)
        if person is None:
            return validated, None
        if isinstance(person, str):
            return validated, Frame(TITLE, columns_given(X)).find(person)
        people = _person_column(align_by_index(X, person)[1])
        if len(people) != len(validated.table):
            rows = len(validated.table)
            raise InputError(f"X has {count(rows, 'row')}, but `person` has {len(people):,}.")
        return validated, people


def load(folder: str | PathLike[str], defense: str | type[Defense] | None = None) -> Protector:
    """Loads what `bench protect --save` or `Protector.save` wrote, as a fitted `Protector`.

    Args:
        folder: The folder of the saved release. No code from it is run.
        defense: For the release of a plug-in, its class or `"MODULE:CLASS"`.
    """
    check_argument("defense", defense, str | type[Defense] | None)
    with as_guest():
        protector = protector_of(load_release(_folder(folder), defense))
    _warn(protector._warnings.of_release(), stacklevel=3)
    return protector


def protector_of(loaded: LoadedRelease) -> Protector:
    """Returns a fitted `Protector` that applies a release."""
    saved = loaded.saved
    defense = (
        loaded.defense if loaded.defense and not is_built_in(loaded.defense) else saved.defense
    )
    protector = Protector(defense, dict(saved.settings))
    by_name = has_names(saved.features)
    protector._set_fitted(loaded, saved.features, by_name)
    if by_name:
        protector.feature_names_in_ = np.array([each.column for each in saved.features], object)
    return protector


def _apply(release: Callable[[Table], Floats], validated: ValidatedInput) -> Floats:
    try:
        with as_guest():
            values = release(validated.table)
    except DivergedError as error:
        raise InputError(f"The release cannot be applied to X. {error}") from None
    return values[0] if validated.alone else values


def _warn(notes: Iterable[str], stacklevel: int) -> None:
    for note in notes:
        with WARNING_FILTERS:
            warnings.warn(note, stacklevel=stacklevel)


def _folder(given: object) -> Path:
    if not isinstance(given, str | PathLike) or given == "":
        raise InputError(f"Give the path of a release's folder, not {given!r}.")
    return Path(given).expanduser()


def _label_columns(values: Any, role: str) -> list[Column]:
    """Returns labels as columns with new names, so that no column of X is taken for one."""
    columns = () if values is None else flat_columns(sized(values), role)
    return [replace(column, name=f"{role}[{number}]") for number, column in enumerate(columns)]


def _person_column(values: Any) -> Column:
    columns = [] if np.isscalar(values) else _label_columns(values, "person")
    if len(columns) != 1:
        raise InputError("`person` takes one value for each row, or the name of a column of X.")
    return columns[0]


def _bags(people: Column | None) -> Ints | None:
    return None if people is None else person_numbers(Frame(TITLE, [people]), people.name)


def _has_fractions(column: Column) -> bool:
    return any("." in text for text in texts(column))


def _rng(state: Any) -> np.random.Generator | None:
    if isinstance(state, np.random.RandomState):
        state = state.randint(2**31, size=4)
    return None if state is None else np.random.default_rng(state)
