"""What to do next. Each command is the user's own, edited, so that it runs as printed."""

import itertools
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from veilbench.core.record import Record, SideChannelKind
from veilbench.core.splits import LEAST_ROWS
from veilbench.core.warnings import WarningKind
from veilbench.report.audit_verdict import leaks
from veilbench.report.columns import MOST_EXPLAINED
from veilbench.report.findings import findings
from veilbench.report.limits import UNIQUE, Limits

SWITCHES = ("--json", "--explain", "--prove", "--unseen-only", "--overwrite")
# They would write over what the first command wrote, or repeat its work.
NOT_REPEATED = ("--json", "--explain", "--report", "--risks", "--output", "--save", "--overwrite")
ENCODER = "hf:sentence-transformers/all-MiniLM-L6-v2"
# Limits to start from: an AUC, the part left of another leak, and a share of unique people.
USUAL_AUC, USUAL_PART, USUAL_UNIQUE = 0.6, 0.2, 0.01
UNDECIDED = "Do not share this yet. The verdict below says what would settle it."
REMEDIES: dict[str, str] = {
    SideChannelKind.ROW_ORDER: "Shuffle the rows.",
    SideChannelKind.ROW_INDEX: "Leave out the saved row index.",
    SideChannelKind.PERSON_ID: "Replace the person ids with random ones.",
    SideChannelKind.TASK_COLUMNS: "Leave out the task columns, or accept what they give away.",
    SideChannelKind.ROW_COUNT: "Share the same number of rows of each person.",
}


class Step(NamedTuple):
    text: str
    command: str = ""


@dataclass(frozen=True)
class Command:
    name: str
    file: str
    flags: tuple[tuple[str, ...], ...]

    @classmethod
    def parse(cls, typed: str) -> Self:
        _, name, *rest = shlex.split(typed)
        file, flags, words = "", list[tuple[str, ...]](), iter(rest)
        for word in words:
            if word == "--" or not word.startswith("--"):
                file = next(words, file) if word == "--" else word
            elif word in SWITCHES or "=" in word:
                flags.append(tuple(word.split("=", 1)))
            else:
                flags.append((word, next(words)))
        return cls(name, f"./{file}" if file.startswith("-") else file, tuple(flags))

    def given(self, flag: str) -> list[str]:
        return [each[-1] for each in self.flags if each[0] == flag]

    def without(self, *flags: str) -> Self:
        return replace(self, flags=tuple(each for each in self.flags if each[0] not in flags))

    def adding(self, *flag: str) -> Self:
        return replace(self, flags=(*self.flags, flag))

    def setting(self, *flag: str) -> Self:
        return self.without(flag[0]).adding(*flag)

    def writing(self, ending: str) -> Self:
        """As `protect`, to a file that is not there yet."""
        stem = Path(self.file).name.partition(".")[0].replace(":", "-") or "rows"
        names = (f"{stem}-{ending}{f'-{n}' * (n > 1)}.csv" for n in itertools.count(1))
        free = next(name for name in names if not Path(name).exists())
        return replace(self, name="protect").setting("--output", free)

    def __str__(self) -> str:
        return shlex.join(["bench", self.name, self.file, *itertools.chain(*self.flags)])


def after_audit(record: Record) -> list[Step]:
    command = Command.parse(record.command).without(*NOT_REPEATED)
    leaking = [name for name in record.leakage if leaks(record, name)]
    limits = Limits.parse(command.given("--fail-above"))
    unique = record.exposure.singled_out if record.exposure else 0
    stand_out = unique > limits.named.get(UNIQUE, 0)
    steps = []
    if WarningKind.FEW_SCORED in record.warning_kinds:
        steps.append(Step("Name what an outsider knows with --known, which needs no second row."))
    result = record.verdict.result if record.verdict else None
    over = result == "fail" or any(limits.of_secret(e) is None for e in leaking)
    steps += _for_side_channels(record)
    if result == "inconclusive":
        steps.append(Step(UNDECIDED))
    if record.dataset.rows < LEAST_ROWS and stand_out:
        steps.append(Step("Do not share this as it is. Leave out or coarsen the known columns."))
    elif command.given("--text") and stand_out and not (leaking and over):
        steps.append(Step("Leave out or coarsen the known columns before you share the texts."))
    elif (leaking and over) or stand_out:
        steps.append(_protecting(record, command, leaking if over else [], stand_out))
    elif leaking and result != "inconclusive":
        steps.append(Step("Decide whether a leak within the limit is acceptable."))
    labelled = [name for name in leaking if record.leakage[name].goal != "words"]
    if labelled and 1 < len(record.features) <= MOST_EXPLAINED and not record.columns:
        steps.append(Step("See which columns cause it:", str(command.adding("--explain"))))
    return steps or list(_looking_harder(record, command))


def _leaking_channels(record: Record) -> set[str]:
    return {
        each.kind for name in record.leakage for each in findings(record, name) if each.is_clear
    }


def _for_side_channels(record: Record) -> list[Step]:
    """No defense of the features removes these leaks."""
    leaking = _leaking_channels(record)
    return [Step(text) for kind, text in REMEDIES.items() if kind in leaking]


def _protecting(record: Record, command: Command, leaking: Sequence[str], stand_out: bool) -> Step:
    given = Limits.parse(command.given("--fail-above"))
    for name in (each for each in leaking if given.of_secret(each) is None):
        command = command.adding("--fail-above", f"{name}={_usual_limit(record, name):g}")
    if stand_out and UNIQUE not in given.named:
        command = command.adding("--fail-above", f"{UNIQUE}={USUAL_UNIQUE}")
    if command.given("--text") and not record.encoder.name.startswith("hf:"):
        command = command.setting("--encoder", ENCODER)
    if WarningKind.DISCLOSED in record.warning_kinds:
        # In an audit, only the order of the rows is warned of in this way.
        command = command.setting("--order", "shuffle")
    text = "Do not share this as it is. This finds the least change that stays within the limit"
    if not leaking:
        text = "Do not share this as it is. This writes the columns as ranges, in groups of ten"
        text += "" if record.leakage else ". Add a --secret for each column that must not be told"
    if Limits.parse(command.given("--fail-above")) != given:
        text += " (the limit is a suggestion: set your own)"
    command = command.setting("--defense", "auto" if leaking else "mondrian")
    return Step(f"{text}:", str(command.writing("protected")))


def _usual_limit(record: Record, name: str) -> float:
    leak = record.leakage[name]
    part = round(leak.chance + USUAL_PART * max(leak.value - leak.chance, leak.chance), 3)
    return USUAL_AUC if leak.metric == "auc" else min(part, 1)


def _looking_harder(record: Record, command: Command) -> Iterator[Step]:
    by_attackers = any(leak.goal != "words" for leak in record.leakage.values())
    if by_attackers and not any(
        "all" in e.split(",") for e in command.given("--attack") or ["all"]
    ):
        yield Step("Try every attacker:", str(command.without("--attack")))
    yield Step(
        "Audit every other secret that matters, and more rows if you have them. A stronger "
        "attacker may still find a leak."
    )


def after_protect(record: Record, written_rows: Record | None, can_prove: bool) -> list[Step]:
    """`record` is the trial's. `can_prove` says that a file of unseen rows would have ceilings."""
    passed = not (record.verdict and record.verdict.reasons)
    command = Command.parse(record.command).without(*NOT_REPEATED)
    limits, is_auto = (
        Limits.parse(command.given("--fail-above")),
        "auto" in command.given("--defense"),
    )
    written = record.exposure.written if record.exposure else None
    if (
        command.given("--keep")
        and written
        and written.unique_together / written.people > limits.named.get(UNIQUE, 0)
    ):
        fewer = command.without("--keep")
        if not fewer.given("--known"):
            others = [
                e for e in fewer.given("--fail-above") if UNIQUE not in Limits.parse([e]).named
            ]
            fewer = fewer.without("--fail-above")
            for limit in others:
                fewer = fewer.adding("--fail-above", limit)
        # They must not become features instead.
        if not fewer.given("--features") and not fewer.given("--text") and record.features:
            if any("," in each or not each.isprintable() for each in record.features):
                return [Step("Keep fewer columns, and name the others as --features by number.")]
            fewer = fewer.adding("--features", ",".join(record.features))
        if is_auto and not fewer.given("--fail-above"):
            fewer = fewer.setting("--defense", "mondrian")
        return [Step("Keep fewer columns. This keeps none:", str(fewer.writing("protected")))]
    if not passed and written_rows and (remedies := _for_side_channels(written_rows)):
        return remedies
    if record.verdict and record.verdict.result == "inconclusive":
        return [Step(UNDECIDED)]
    if not passed and not is_auto and limits != Limits():
        auto = command.without("--set").setting("--defense", "auto").writing("protected")
        return [Step("Let Veilbench look for a defense that stays within the limit:", str(auto))]
    if not passed:
        return [Step("Share nothing yet. Leave out the columns that leak most, or add more rows.")]
    steps = [Step("Decide whether what is left is acceptable for those who will get the file.")]
    if can_prove:
        for chosen in (each for each in record.tried if each.chosen):
            command = command.setting("--defense", chosen.defense)
            for setting in chosen.settings.split():
                command = command.adding("--set", setting)
        proved = command.without("--prove", "--order").setting("--unseen-only").writing("proved")
        steps.append(Step("For a file with a proof, which holds 40% of the rows:", str(proved)))
    return steps
