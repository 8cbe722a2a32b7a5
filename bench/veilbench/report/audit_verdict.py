from veilbench.core.record import Record
from veilbench.report.findings import findings, worst


def leaks(record: Record, name: str) -> bool:
    """Checks whether any measure of a secret's leak is clearly above chance."""
    return worst(findings(record, name)) is not None
