"""Renders HTML pages, and hashes the files that a report is about."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2

from veilbench.core.record import Record
from veilbench.io.cache import content_sha256
from veilbench.report.terminal import metric_name, with_interval

TEMPLATES = Path(__file__).parent / "templates"


def render_page(template: Path, **values: object) -> str:
    """Renders a self-contained page. Every value that goes into it is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "interval": with_interval,
        "metric": metric_name,
        "css_string": _css_string,
    }
    return environment.get_template(template.name).render(values)


def _css_string(text: str) -> str:
    """Escapes every character, so that no name can end a string of CSS or its style element."""
    return "".join(f"\\{ord(character):06x}" for character in text)


class HashedFile(NamedTuple):
    role: str
    name: str
    sha256: str


def hashed_files(
    record: Record, inputs: Sequence[str], output: Path | None = None
) -> list[HashedFile]:
    """Hashes the files now, because they may have changed by the time that the page is written."""
    of_rows = f"{record.dataset.sha256} (of the rows as read)"
    files = [
        HashedFile("Input", name, _sha256(Path(name).expanduser()) or of_rows) for name in inputs
    ]
    files = files or [HashedFile("Input", "Rows that were passed in Python", of_rows)]
    return [*files, HashedFile("Output", str(output), _sha256(output))] if output else files


def _sha256(path: Path) -> str:
    """Hashes a file as sha256sum does, or a folder. It returns "" for a name that is neither."""
    if path.is_dir():
        return f"{content_sha256(path)} (of the folder)"
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
