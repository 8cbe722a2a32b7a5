"""Unpacks an earlier release, so that benchmarks can run it in the same environment."""

import io
import os
import subprocess
import tarfile
from pathlib import Path

RELEASE = "fe58643"
ROOT = Path(__file__).resolve().parent.parent


def environments(folder: Path) -> dict[str, dict[str, str]]:
    """Returns, for each version, the environment variables under which Python imports it."""
    if not (source := folder.resolve() / RELEASE / "src").exists():
        packed = subprocess.run(
            ["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True
        )
        with tarfile.open(fileobj=io.BytesIO(packed.stdout)) as archive:
            archive.extractall(source.parent, filter="data")
    return {RELEASE: {**os.environ, "PYTHONPATH": str(source)}, "today": dict(os.environ)}


def ufrgs() -> Path:
    """Returns the path of the UFRGS table. Column 1 is the secret, and column 11 the task."""
    return next(Path(os.environ["VEILBENCH_DATA"], "ufrgs").glob("*.csv*"))
