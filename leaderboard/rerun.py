"""Running a record's cell again. A record may be a stranger's, so its command is only read."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import pstdev
from typing import Any, NamedTuple

from veilbench.core.dataset import Dataset
from veilbench.core.errors import InputError
from veilbench.core.formatting import comma_list
from veilbench.core.record import Estimate, Leakage, Pairing, Record, Utility
from veilbench.core.spec import FOLDS
from veilbench.core.versions import file_sha256
from veilbench.datasets.described import is_description
from veilbench.datasets.loader import LoadOptions
from veilbench.evaluation.external import ExternalVectors
from veilbench.evaluation.run import Run
from veilbench.release.external import Submission
from veilbench.release.manifest import Manifest
from veilbench.report.external import DOUBTS, doubt
from veilbench.runner import catalog
from veilbench.runner.catalog import is_code
from veilbench.runner.commands import Command
from veilbench.runner.resolve import Request

from .record_validation import ROUNDING

SCORED = {"utility", "leakage", "link"}
LEAKS = (".own_adversary", ".most_exposed.value", ".pooled.", ".whole_person.value", "link.value")
# Of the rerun's spread by bucket, from which the intervals of shares are made.
LEAST_SPREAD = 0.7
LOOSE = 0.02


class NotHereError(InputError):
    """A rerun lacks something that is no fault of the record's."""


class Repeated(NamedTuple):
    is_exact: bool
    is_near: bool
    words: str


class Planner:
    """Gives a record's cell. Any InputError but NotHereError is a fault of the record."""

    def __init__(self, boards: Sequence[Record], options: LoadOptions) -> None:
        self.boards, self.options = boards, options
        self._datasets: dict[str, Dataset] = {}

    def __call__(self, record: Record) -> tuple[Run, Dataset]:
        command = Command.parse(record.command)
        flags, attacks = command.flags, comma_list([command.flags.get("attack", "")])
        if code := [e for e in (*attacks, flags.get("dataset", "")) if is_code(e)]:
            raise NotHereError(f"Its command names the code {code[0]}, which is not run unasked.")
        if record.defense.made_outside:
            return self._supplied(record, Path(command.start[-1]), attacks)
        names = _defense(record, flags), attacks, flags.get("dataset", ""), flags.get("encoder")
        how = _whole(flags, "folds", FOLDS), _whole(flags, "seed", 0)
        if is_description(names[2]) and not Path(names[2]).is_file():
            raise NotHereError(f"There is no {names[2]} here.")
        request = Request(*names, command.settings, *how, protocol=flags.get("protocol", "strict"))
        self._check_harmless(request)
        loader = request.loader()
        if (source := repr((request.dataset, loader))) not in self._datasets:
            with _unless_absent():
                self._datasets[source] = loader.load(self.options)
        dataset = self._datasets[source]
        if dataset.name == record.dataset.name and dataset.sha256() != record.dataset.sha256:
            raise NotHereError(f"The copy of {dataset.name} that is here is not the record's.")
        return request.cell(), dataset

    def _supplied(self, record: Record, folder: Path, attacks: list[str]) -> tuple[Run, Dataset]:
        if not folder.is_dir():
            raise NotHereError(f"It was made outside, and its vectors are not in {folder}.")
        submission = Submission(folder, record.defense.name, attacks, folds=record.folds)
        with _unless_absent():
            self._check_harmless(submission.request(Manifest.read(folder)))
            cells, dataset = submission.cells(self.options)
        wanted = getattr(record.defense, "vectors_sha256", None)
        for cell in cells:
            if isinstance(cell.defense, ExternalVectors) and cell.defense.vectors_sha256 == wanted:
                return cell, dataset
        raise NotHereError(f"It was made outside, and {folder} now holds other vectors.")

    def _check_harmless(self, request: Request) -> None:
        """Text can be read by a model from a hub, and only a published board's is fetched."""
        if is_code(encoder := request.encoder or "") and not encoder.startswith("hf:"):
            raise NotHereError(f"Its command names the code {encoder}, which is not run unasked.")
        loader = request.loader()
        own = loader.name, loader.changed_settings, request.cell().encoder.title
        known = [(e.dataset.name, e.dataset.settings, e.encoder.name) for e in self.boards]
        if loader.kind == "text" and own not in known:
            raise NotHereError("It could fetch a model that no published board uses.")


@contextmanager
def _unless_absent() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise NotHereError(str(error)) from None


def _whole(flags: Mapping[str, str], key: str, default: int) -> int:
    try:
        return int(flags.get(key, default))
    except ValueError:
        raise InputError(f"Its command gives --{key} no whole number.") from None


def _defense(record: Record, flags: Mapping[str, str]) -> str:
    """A file in the working directory is imported only if it is the one that made the record."""
    if (name := record.defense.name) in catalog.defenses():
        return name
    module = (typed := flags.get("defense", "")).partition(":")[0].removesuffix(".py")
    # A package would run its __init__.py, of which the record has no hash.
    if not (is_code(typed) and module.isidentifier()) or Path(module).is_dir():
        raise NotHereError(f"The code of {name} is not here as a single file.")
    if not (path := Path(f"{module}.py")).is_file():
        raise NotHereError(f"The code of {name} is not here: there is no {path}.")
    if file_sha256(module, path) != record.defense.source_sha256:
        raise NotHereError(f"{path} is not the file that made it, or has changed since.")
    return typed


def compared(record: Record, again: Record) -> Repeated:
    if again.status != "ok":
        return Repeated(False, False, f"The rerun failed: {again.error}")
    if _cell_of(record) != _cell_of(again):
        return Repeated(
            False,
            False,
            "Its command runs another defense, or under other conditions, than it states.",
        )
    if doubt([again]) and (DOUBTS.keys() & again.warning_kinds) - set(record.warning_kinds):
        return Repeated(False, False, f"It does not say that {doubt([again])}.")
    ours, theirs = (dict(_numbers(e.model_dump(include=SCORED))) for e in (record, again))
    # New keys may appear within a version, but a record may not lack a sign of a leak.
    keys = [*ours, *(key for key in theirs if any(each in key for each in LEAKS))]
    gaps = {key: abs(ours.get(key, 0) - theirs.get(key, 0)) for key in keys}
    if max(gaps.values()) <= ROUNDING:
        return Repeated(True, True, "to four decimal places")
    stated, found = (each.utility | each.leakage for each in (record, again))
    name = max(stated, key=lambda each: abs(stated[each].value - found[each].value))
    words = f"{name} is {found[name].value:.4f}, where the record has {stated[name].value:.4f}"
    if abs(stated[name].value - found[name].value) <= ROUNDING:
        words = f"the headline scores agree, but not {max(gaps, key=gaps.__getitem__)}"
    moved = any(gap > ROUNDING for key, gap in gaps.items() if ".undefended." in key)
    # Training magnifies a last digit, which depends on the machine and on what is trained beside.
    is_trained = again.defense.depends_on_luck and not again.defense.made_outside
    is_whole = ours.keys() >= gaps.keys()
    if (moved or is_trained) and is_whole and _are_near(record, again):
        return Repeated(False, True, words)
    return Repeated(False, False, f"On a rerun {words}.")


def _cell_of(record: Record) -> object:
    own = record.defense
    return (
        record.conditions,
        record.seed,
        own.name,
        own.settings,
        own.depends_on_luck,
        own.guarantee,
    )


def _are_near(record: Record, again: Record) -> bool:
    """By the rerun's intervals, which nobody can have widened."""

    def near(own: Estimate | None, other: Estimate | None) -> bool:
        if own is None or other is None:
            return False
        reach = (other.high - other.low) / 2 + ROUNDING
        ends = Estimate.model_fields
        return all(abs(getattr(own, end) - getattr(other, end)) <= reach for end in ends)

    def is_as_wide(own: Utility | Leakage, other: Utility | Leakage) -> bool:
        ranked = other.pairing.keys() & {"test", "validation"}
        pairs = ((own.pairing.get(part), other.pairing[part]) for part in ranked)
        return all(a and pstdev(a.sums) >= LEAST_SPREAD * pstdev(b.sums) for a, b in pairs)

    for name, leak in again.leakage.items():
        own, is_by_epsilon = record.leakage[name], leak.proof and leak.proof.epsilon is not None
        slack = ROUNDING if is_by_epsilon else leak.high - leak.low
        if (own.ceiling or 1) < (leak.ceiling or 1) - slack:
            return False
        if (own.own_adversary or 0) < (leak.own_adversary or 0) - (leak.high - leak.low):
            return False
        others: list[tuple[Estimate | None, Estimate | None]]
        others = [(own.pooled.get(rows), each) for rows, each in leak.pooled.items()]
        others += [(own.most_exposed, leak.most_exposed), (record.link, again.link)]
        others += [(own.whole_person, leak.whole_person)]
        # These rest on fewer rows, or on one fit's luck, and may not be understated.
        if any(
            b and (a is None or a.value < b.value - 2 * (b.high - b.low) - LOOSE) for a, b in others
        ):
            return False
    stated, found = (each.utility | each.leakage for each in (record, again))
    return all(
        near(stated[name], other)
        and near(stated[name].validation, other.validation)
        and all(near(stated[name].baselines.get(key), e) for key, e in other.baselines.items())
        and is_as_wide(stated[name], other)
        for name, other in found.items()
    )


def _numbers(part: Any, place: str = "") -> Iterator[tuple[str, float]]:
    if isinstance(part, dict | list):
        for key, each in part.items() if isinstance(part, dict) else enumerate(part):
            yield from _numbers(each, f"{place}.{key}".lstrip("."))
    elif isinstance(part, int | float):
        yield place, part * Pairing.STEP if ".sums." in place else part
