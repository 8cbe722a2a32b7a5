"""`bench audit`."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from veilbench.auditing import audit_dataset
from veilbench.bench.errors import InputError
from veilbench.bench.files import check_output, write_atomically, writing
from veilbench.bench.records.record import Record
from veilbench.bench.tables.formats import read_frame
from veilbench.bench.tables.roles import Roles, cast
from veilbench.bench.training.device import check_device
from veilbench.cli.console import notice, progress, show
from veilbench.cli.run import split_lists
from veilbench.leaderboard.audit_report import audit_page, audit_summary
from veilbench.leaderboard.terminal import metric_name
from veilbench.planning import ALL, Request


@dataclass(frozen=True)
class Scrutiny:
    """The flags that say how hard to look, which `bench protect` shares."""

    attack: Sequence[str] | None
    folds: int | None
    seed: int
    device: str
    fail_above: float | None

    @property
    def attacks(self) -> list[str]:
        return split_lists(self.attack or [ALL])

    def check(self) -> None:
        check_device(self.device)
        if self.fail_above is not None and not 0 <= self.fail_above <= 1:
            raise InputError(
                f"--fail-above takes an AUC or MAP@5 from 0 to 1, not {self.fail_above:g}."
            )

    def passes(self, record: Record) -> bool:
        if record.status == "failed":
            notice(f"The audit failed, and has no scores. {record.error}")
            return False
        limit = 1 if self.fail_above is None else self.fail_above
        over = {name: leak for name, leak in record.leakage.items() if leak.value > limit}
        for name, leak in over.items():
            score = f"{metric_name(leak.metric)} {leak.value:.3f}"
            notice(f"Over the limit of {limit:g}: {name} has {score}.")
        return not over


def typed_command() -> str:
    return shlex.join(["bench", *sys.argv[1:]])


def audit_and_report(
    source: str,
    labels: str | None,
    roles: Roles,
    encoder: str | None,
    how: Scrutiny,
    report: Path | None,
    as_json: bool,
) -> bool:
    how.check()
    if encoder and encoder != "mlp" and not roles.text:
        raise InputError("--encoder needs --text, to name the column that it reads.")
    kind = "text" if roles.text else "table"
    Request("none", how.attacks, None, encoder, {}, how.folds or 1, how.seed, kind).cell()
    if report:
        check_output(report, [source, labels])
    with progress() as stages:
        stages(f"Reading {source}")(0)
        dataset = cast(read_frame(source, roles.named, labels), roles).dataset
        record = audit_dataset(
            dataset, how.attacks, encoder, how.folds, how.seed, how.device, stages, typed_command()
        )
    if as_json:
        print(record.to_json())
        for line in (*record.notes, *(f"Warning: {warning}" for warning in record.warnings)):
            notice(line)
    elif record.status == "ok":
        show(audit_summary(record))
    if report and record.status == "ok":
        with writing(report):
            write_atomically(report, audit_page(record).encode(errors="replace"))
        notice(f"Report: {report}")
    return how.passes(record)
