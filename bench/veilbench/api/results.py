"""The results of the Python API: the dict of a record, which also prints itself and its report."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from veilbench.api.annotations import Location
from veilbench.core.arguments import check_argument
from veilbench.core.record import Record
from veilbench.io.writing import check_output
from veilbench.release.loading import LoadedRelease
from veilbench.release.output import ProtectedRows
from veilbench.report.audit import FileReport
from veilbench.report.digest import Digest, ScoreRow, inversion_rows
from veilbench.report.terminal import as_text, plain

if TYPE_CHECKING:
    import pandas as pd

    from veilbench.release.protector import Protector


class Result(dict[str, Any]):
    """The record of a run or an audit, as a dict that prints as a short table.

    `result["leakage"]` and `json.dumps(result)` work as for any dict. Decide by `passed`, because
    `if result:` is true of every dict that has keys.
    """

    def __init__(
        self,
        content: Mapping[str, Any],
        digest: Digest,
        report: FileReport | None = None,
        record: Record | None = None,
    ) -> None:
        super().__init__(content)
        self._digest, self._report = digest, report
        # For the command line, which also shows some recovered texts.
        self.record = record

    @property
    def digest(self) -> Digest:
        """What it prints. That includes the inversion that `audit_model` adds."""
        warnings = dict.fromkeys([*self.get("warnings", ()), *self._digest.warnings])
        scores = [*self._digest.scores, *inversion_rows(self.get("inversion"))]
        return replace(self._digest, scores=scores, warnings=list(warnings))

    @property
    def report(self) -> FileReport | None:
        """The report of an audit or a protect, with the inversion that `audit_model` adds."""
        return self._report and replace(self._report, inversion=self.get("inversion"))

    @property
    def passed(self) -> bool:
        """Whether the verdict is "pass". Without a limit there is no verdict, so it is False."""
        return bool(self.get("verdict", {}).get("result") == "pass")

    def to_frame(self) -> "pd.DataFrame":
        """Returns a row for each task and each leak, with `value`, `low`, `high` and `chance`."""
        import pandas as pd

        return pd.DataFrame(self.digest.scores, columns=ScoreRow._fields)

    def save_report(self, path: Location) -> None:
        """Writes the HTML page of `--report`. For a run or a saved release, it holds the table."""
        target = Path(check_argument("path", path, Location))
        check_output(target, [each.name for each in self.report.files] if self.report else ())
        (self.report or self.digest).write(target)

    def __repr__(self) -> str:
        if self.report is None:
            return self.digest.text()
        return as_text(self.report.summary(), *map(plain, self.digest.notices))

    def _repr_html_(self) -> str:
        return (self.report or self.digest).html()

    def __getstate__(self) -> dict[str, Any]:
        # A copy or a pickle must not carry single people's texts and risks, which the dict lacks.
        return vars(self) | {"record": None}


class Protected(Result):
    """The result of `protect`. It holds rows and a release only if they may be shared."""

    rows: ProtectedRows | None = None
    loaded: LoadedRelease | None = None

    @cached_property
    def data(self) -> "pd.DataFrame | None":
        """The kept and the protected columns, as `output` would hold them, with a new index.

        It is None if a limit was set and the verdict is not "pass".
        """
        return self.rows.to_frame() if self.rows else None

    @cached_property
    def release(self) -> "Protector | None":
        """The fitted release, for later rows. It is None whenever `data` is.

        Its `transform` draws new noise and runs no audit. So share `data`, and not a new transform
        of the same rows.
        """
        from veilbench.release.protector import protector_of

        return protector_of(self.loaded) if self.loaded else None


class AuditFailedError(RuntimeError):
    """A fit or an audit gave no scores. It is raised so that nobody reads that as no leak."""

    result: Result
