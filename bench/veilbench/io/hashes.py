"""Hashes of files, which tell when stored work is out of date."""

import hashlib
from collections.abc import Iterable
from pathlib import Path


def files_sha256(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(path.name.encode(errors="replace"))
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def content_sha256(path: Path) -> str:
    """Of a file, or of every file under a folder."""
    return files_sha256(sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path])
