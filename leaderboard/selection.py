"""The records, the budget and the secret that a command's flags ask for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from veilbench.cli.console import notice
from veilbench.core.errors import InputError, unknown
from veilbench.core.record import Record
from veilbench.io import store
from veilbench.io.parsing import number

from .boards import Board, boards_of
from .published import BOARDS, join_advice, nearest_reference, reference_records
from .ranking import Ranking, rank

OWN = Path("results")


@dataclass(frozen=True)
class Selection:
    results: Path | None = None
    published: bool = False
    dataset: str | None = None
    budget: str | None = None
    secret: str | None = None
    proved: bool = False

    def __post_init__(self) -> None:
        if self.results and self.published:
            raise InputError("--results and --published each show one set alone. Give one of them.")
        if not 0 <= (self._share or 0) <= 1:
            raise InputError(
                f"--budget takes a share from 0 to 1, such as 0.1 or 10%; not {self.budget!r}."
            )

    @property
    def _share(self) -> float | None:
        if self.budget is None:
            return None
        return number(self.budget.removesuffix("%")) / (100 if self.budget.endswith("%") else 1)

    def records(self) -> list[tuple[Record, bool]]:
        """Each with whether it is the user's own, among published ones."""
        folders = {self.results or BOARDS: False}
        if not self.results and not self.published and OWN.is_dir() and not OWN.samefile(BOARDS):
            folders[OWN] = True
        found = []
        for folder, yours in folders.items():
            records, skipped = store.load_all(folder)
            found += [(record, yours) for record in records]
            for reason in skipped:
                notice(f"Skipped: {reason}")
        names = {record.dataset.name for record, _ in found}
        if self.dataset and self.dataset not in names:
            raise unknown("dataset in these records:", self.dataset, names)
        found = [pair for pair in found if self.dataset in (None, pair[0].dataset.name)]
        for record, _ in found:
            if record.status == "failed":
                notice(f"Not shown, since it failed: {record.command}\n  {record.error}")
        return found

    def boards(self, records: Sequence[tuple[Record, bool]]) -> list[Board]:
        """Each that is apart from the published ones knows why."""
        boards = boards_of(records, self.proved)
        is_alone = self.results is not None and not self.results.samefile(BOARDS)
        if not (is_alone or any(yours for _, yours in records)):
            return boards
        published = reference_records(store.load_all(BOARDS)[0])

        def advised(board: Board) -> Board:
            if not (is_alone or all(yours for _, yours in board.records)):
                return board
            # Whoever asks for one folder alone has not asked about other datasets' boards.
            if is_alone and nearest_reference(board.first, published) is None:
                return board
            return replace(board, apart=join_advice([each for each, _ in board.records], published))

        return [*map(advised, boards)]

    def own_defenses(self, board: Board) -> list[str]:
        return [name for name, points in board.curves.items() if points[0].yours or self.results]

    def rankings(self, boards: Sequence[Board]) -> list[Ranking]:
        """With a secret, of the boards that have it."""
        having = [each for each in boards if not self.secret or self.secret in each.goals.secrets]
        if self.secret and boards and not having:
            if any(self.secret in each.first.leakage for each in boards):
                raise InputError(
                    f"Nothing can be ranked on {self.secret}: even undefended, no leak of it is "
                    "clear beyond what the task's label gives. That is not proof of privacy."
                )
            raise unknown("secret", self.secret, {n for e in boards for n in e.first.leakage})
        for board in boards:
            if board not in having and (own := self.own_defenses(board)):
                notice(
                    f"Not shown, since {board.title} has no leak of {self.secret} to rank: "
                    f"{', '.join(own)}."
                )
        return [rank(board, self._share, self.secret) for board in having]
