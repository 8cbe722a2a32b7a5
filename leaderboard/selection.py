"""Loads the records that a command's flags ask for, and ranks their boards."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from veilbench.cli.console import notice
from veilbench.core.errors import InputError, unknown
from veilbench.core.tracks import TASK, TRACKS
from veilbench.io import store
from veilbench.io.parsing import number

from .boards import UNDEFENDED, Board, MarkedRecord, boards_of
from .points import entry_name
from .published import BOARDS, command_of, join_advice, nearest_reference, reference_records
from .ranking import Ranking, rank

OWN_RESULTS = Path("results")


@dataclass(frozen=True)
class BoardSelection:
    """The flags that `bench leaderboard` and `bench compare` share."""

    results: Path | None = None
    published: bool = False
    dataset: str | None = None
    budget: str | None = None
    secret: str | None = None
    proved: bool = False
    track: str = TASK.name
    only: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.results and self.published:
            raise InputError("--results and --published each show one set alone. Give one of them.")
        if not 0 <= (self._budget_share or 0) <= 1:
            raise InputError(
                f"--budget takes a share from 0 to 1, such as 0.1 or 10%; not {self.budget!r}."
            )

    @property
    def _budget_share(self) -> float | None:
        if self.budget is None:
            return None
        return number(self.budget.removesuffix("%")) / (100 if self.budget.endswith("%") else 1)

    def records(self) -> list[MarkedRecord]:
        """Loads the records, and prints a notice for each that is damaged or failed."""
        folders = {self.results or BOARDS: False}
        shows_both = not (self.results or self.published)
        if shows_both and OWN_RESULTS.is_dir() and not OWN_RESULTS.samefile(BOARDS):
            folders[OWN_RESULTS] = True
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
                notice(f"Not shown, since it failed: {command_of(record)}\n  {record.error}")
        return found

    def boards(self, records: Sequence[MarkedRecord]) -> list[Board]:
        """Groups the records. A board of only the user's gets advice on joining a published one."""
        boards = boards_of(records, self.proved, TRACKS[self.track])
        is_one_folder = self.results is not None and not self.results.samefile(BOARDS)
        if not (is_one_folder or any(yours for _, yours in records)):
            return boards
        references = reference_records(store.load_all(BOARDS)[0])

        def with_advice(board: Board) -> Board:
            if is_one_folder:
                # Someone who asks for one folder need not hear of the boards of other datasets.
                needs_advice = nearest_reference(board.first, references) is not None
            else:
                needs_advice = all(yours for _, yours in board.records)
            if not needs_advice:
                return board
            own = [record for record, _ in board.records]
            return replace(board, join_advice=join_advice(own, references))

        return [with_advice(board) for board in boards]

    def own_defenses(self, board: Board) -> list[str]:
        return [name for name, points in board.curves.items() if points[0].yours or self.results]

    def _has_secret(self, board: Board) -> bool:
        # A board that its track cannot judge is shown, so that it can say why.
        return self.secret in (board.first.leakage if board.why_unfit else board.targets.secrets)

    def rankings(self, boards: Sequence[Board]) -> list[Ranking]:
        """Ranks the boards that have the secret and any of the defenses that were asked for."""
        if self.only and boards:
            known = {name for board in boards for name in _names_on(board)}
            if missing := [name for name in self.only if name not in {*known, UNDEFENDED}]:
                raise unknown("defense in these records:", missing[0], known)
            boards = [each for each in boards if _names_on(each).keys() & self.only]
        shown = [each for each in boards if not self.secret or self._has_secret(each)]
        if self.secret and boards and not shown:
            secrets = {name for board in boards for name in board.first.leakage}
            if self.secret not in secrets:
                raise unknown("secret", self.secret, secrets)
            raise InputError(
                f"Nothing can be ranked on {self.secret}: even undefended, no leak of it is "
                f"clear beyond {boards[0].track.floor}. That is not proof of privacy."
            )
        for board in (each for each in boards if each not in shown):
            if own := self.own_defenses(board):
                notice(
                    f"Not shown, since {board.title} has no leak of {self.secret} to rank: "
                    f"{', '.join(own)}."
                )
        return [self.ranking(each) for each in shown]

    def ranking(self, board: Board) -> Ranking:
        only = None
        if self.only:
            names = _names_on(board)
            only = frozenset(entry for name in self.only for entry in names.get(name, ()))
        return rank(board, self._budget_share, self.secret, only)


def _names_on(board: Board) -> dict[str, set[str]]:
    """Returns the entries that each name stands for. `gan` stands for `gan` and for `gan *`."""
    names = defaultdict(set)
    for record, yours in board.records:
        entry = entry_name(record, yours)
        for name in (entry, entry_name(record, yours=False), record.defense.name):
            names[name].add(entry)
    return dict(names)
