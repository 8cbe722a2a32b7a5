"""Who can be picked out of a protected file: by what it shows, and by what an outsider knows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from veilbench.core.inputs import Table
from veilbench.core.record import Exposure, LinkedBack
from veilbench.core.release import Release
from veilbench.core.target import Secret
from veilbench.io.features import Feature, learn_features
from veilbench.io.frame import Column, Frame
from veilbench.io.groups import Grouped, alike
from veilbench.release.generalisation import ranges_and_sets
from veilbench.release.linkage import Sides, linked_back
from veilbench.stats.arrays import Floats, Ints
from veilbench.stats.rng import stream


@dataclass(frozen=True)
class WrittenRows:
    """The rows of a protected file, beside those that they were made from."""

    frame: Frame
    table: Table
    released: Table
    release: Release
    features: Sequence[Feature]
    kept: Sequence[str]

    def take(self, rows: Ints) -> "WrittenRows":
        parts = {key: getattr(self, key).take(rows) for key in ("frame", "table", "released")}
        return replace(self, **parts)

    @cached_property
    def readable(self) -> list[Column]:
        return ranges_and_sets(self.release, self.features, self.frame, self.table)

    def shown(self, person: str | None, known: Sequence[str]) -> Grouped | None:
        """The columns that anyone can read: those kept, and ranges. Unless `known` says which
        matter, also the features that were left as they are."""
        names = [each.column for each in self.features] * (self._is_unchanged and not known)
        columns = [*self.frame.find_all([*self.kept, *names]), *self.readable]
        return Grouped(self.frame, columns, person, exact=True) if columns else None

    @property
    def _is_unchanged(self) -> bool:
        return self.release.is_identity

    def exposure(
        self,
        person: str | None,
        known: Sequence[str],
        secrets: Sequence[Secret] = (),
        labelled: Ints | None = None,
    ) -> Exposure | None:
        """`secrets` hold the answers of the `labelled` rows."""
        written = shown.summary(secrets, labelled) if (shown := self.shown(person, known)) else None
        more: dict[str, Any] = {
            "written": written,
            "has_other_values": not (self.readable or (self._is_unchanged and not known)),
        }
        if not known:
            return Exposure(**dict(written), **more) if written else None
        grouped = Grouped(self.frame, self.frame.find_all(known), person)
        before = grouped.summary(secrets, labelled)
        return Exposure(**dict(before), **more, linked=self._linked(grouped))

    def _linked(self, known: Grouped) -> LinkedBack:
        kept, rng = self.frame.find_all(self.kept), stream("linked back")
        beside = [learn_features(self.frame, kept)[1].values] if kept else []
        is_known = np.isin(self.table.sources, [each.name for each in known.columns])

        def replay(rows: Ints, others: Ints) -> Floats:
            values = np.where(is_known, self.table.values[rows], self.table.values[others])
            return self.release.apply(replace(self.table, values=values), rng, known.person[rows])

        sides = Sides(
            known=learn_features(self.frame, known.columns)[1].values,
            written=np.hstack([self.released.values, *beside]),
            person=known.person,
            group_size=known.sizes,
            unique_people=known.unique_together,
            copied=alike([each for each in known.columns if each in kept], len(self.frame)),
            replay=replay,
            released=self.released.values,
        )
        return linked_back(sides, rng)
