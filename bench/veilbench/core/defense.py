"""The base class of defenses, and the rows that a defense is fitted on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np

from veilbench.core.encoder import Sample, TrainingSetup
from veilbench.core.errors import InputError
from veilbench.core.plugin import Plugin
from veilbench.core.release import Release, ReleaseFunction
from veilbench.core.target import Target
from veilbench.stats.arrays import Floats, Ints

# A prediction needs one value fewer than its task has classes, and is given no more than this.
MAX_VALUES_PER_TASK = 8


@dataclass(frozen=True)
class Rows(Sample):
    """The rows that a defense is fitted on.

    Each task and secret has a `name`, a `kind`, its `values` and the number of its `classes`.

    Attributes:
        values: The undefended vector of each row.
        tasks: The labels that the release should still predict.
        secrets: The labels that it should hide.
        person: A number for each row, which is equal for the rows of one person.
        rng: The NumPy generator to draw from.
    """

    values: Floats

    def people_for_means(self, least: int) -> Ints:
        """Numbers each row's person from 0. It refuses if no mean could cover `least` people."""
        people, person = np.unique(self.person, return_inverse=True)
        if len(people) < least:
            raise InputError(
                f"Each released value is a mean over {least} people, and these rows are of "
                f"{len(people)}. Give more people, or lower least_people."
            )
        return person


# Settings of one defense, from the one that should leak least to the one that should leak most.
Curve = Sequence[Mapping[str, Any]]


def along(key: str, *values: object, **fixed: object) -> tuple[dict[str, Any], ...]:
    """Returns a grid that varies one setting, and holds any others fixed."""
    return tuple({key: value, **fixed} for value in values)


def width_of(tasks: Sequence[Target]) -> int:
    """Returns the number of values that a prediction of these tasks needs."""
    return sum(min(task.classes - 1, MAX_VALUES_PER_TASK) for task in tasks)


def narrow_widths(task_width: int) -> tuple[int, int]:
    """Returns two widths to search: that of the tasks, and a narrower one or else a wider one."""
    if task_width <= 1:
        return 1, 3
    return task_width, max(task_width // 3, 1)


def narrow_curves(task_width: int, key: str, *values: object) -> list[Curve]:
    """Returns a curve along one setting at each of the narrow widths, with bounded values."""
    return [along(key, *values, size=each, bounded=True) for each in narrow_widths(task_width)]


class Defense(Plugin):
    """The base class of defenses. A subclass sets `name`, declares settings, and writes `fit`.

    It is a pydantic model, so each setting is a typed field, and there is no `__init__`. The first
    line of a subclass's docstring says what it releases, and is shown on the leaderboard.
    """

    paper: ClassVar[str] = ""
    """Where the method is from."""
    releases: ClassVar[Literal["vectors", "predictions", "groups"]] = "vectors"
    """What a recipient gets. Predictions and groups cannot stand in for vectors."""
    # Whether it trains an encoder of its own, and whether it is the undefended baseline.
    trains_encoder: ClassVar[bool] = False
    changes_nothing: ClassVar[bool] = False
    # Whether each released column still stands for the input's column in its place.
    keeps_columns: ClassVar[bool] = False
    # Whether `public_categories` keeps the names of those columns from giving anyone away.
    names_privately: ClassVar[bool] = False
    # Whether it writes the columns as ranges and sets, on which people can be counted.
    forms_groups: ClassVar[bool] = False
    # Whether its release stores quantiles or thresholds of the values. A real release is then
    # fitted on values that at least five people share.
    stores_cut_points: ClassVar[bool] = False
    # Whether an unlucky fit can lose the task. A real release is then checked, and fitted again.
    may_collapse: ClassVar[bool] = False
    is_steady: ClassVar[bool] = False
    """Whether its fits come out much alike, although they draw random numbers."""
    per_bag: ClassVar[bool] = False
    """Whether its release function is called once for each person's rows, and may use them all."""
    min_bag_rows: ClassVar[int] = 1
    """The fewest rows that such a call may get. A smaller bag is refused."""
    grid: ClassVar[Sequence[Mapping[str, Any]]] = ()
    """Up to eight settings that span its trade-off, for a sweep that is given none."""

    @classmethod
    def credits(cls) -> dict[str, str]:
        """Returns its `description` and `paper`, where it has them. Neither is inherited."""
        found = {"description": cls.summary(), "paper": vars(cls).get("paper")}
        return {key: text for key, text in found.items() if text and isinstance(text, str)}

    @classmethod
    def curves(cls, task_width: int) -> Sequence[Curve]:
        """Returns the curves along which `bench search` looks for settings. Three at most do well.

        The middle setting of each is always tried. `task_width` is the number of values that a
        prediction of the tasks needs, or 0 if there is no task.
        """
        return [cls.grid or [{}]]

    def our_change(self) -> str | None:
        """Names what these settings add to the paper's method. Boards list such runs apart."""
        return None

    def fit(self, rows: Rows) -> ReleaseFunction:
        """Learns from the rows, and returns a function `release(values, rng)` that protects any."""
        raise NotImplementedError(f"{type(self).__name__} must define fit(rows).")

    def reads_vectors(self) -> bool:
        """Says whether it uses `rows.values`. If not, no undefended encoder is trained for it."""
        return True

    def for_real_release(self) -> Self:
        """Returns the settings for rows that will really be shared, if a benchmark's are unsafe."""
        return self

    def public_categories(
        self, column: str, values: Sequence[str], person: Ints, columns: int
    ) -> Sequence[str] | None:
        """Chooses the values of a categorical column that may appear in released column names.

        `columns` is the table's width. None keeps the values that at least five people have.
        """
        return None

    def guarantee(self) -> str | None:
        """Describes for a reader what is proved about the release. No code reads the sentence."""
        return None

    def limits_of_guarantee(self, most_rows: int | None) -> list[str]:
        """Returns warnings for someone who shares the very rows that it was fitted on.

        `most_rows` is the largest number of rows of one person, if the people are known.
        """
        return [
            f'Nothing is proved about these rows, because the defense "{self.name}" learned from '
            "them. A pass means only that the attacks that were tried stayed within the limit."
            + ("" if self.per_bag else " --unseen-only tries for a proof on other rows.")
        ]

    @classmethod
    def fit_many(cls, jobs: Sequence[tuple[Self, Rows]], setup: TrainingSetup) -> list[Release]:
        """Fits each defense on its rows. Defenses that can train together override this."""
        fitted = []
        for defense, rows in jobs:
            with defense.seeded(rows.rng) as were_used:
                function = defense.fit(rows)
                fitted.append(Release(function, depends_on_seed=were_used()))
        return fitted
