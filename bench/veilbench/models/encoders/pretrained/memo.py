"""What a model made of each text, kept on disk by the text's content."""

import hashlib
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing

from veilbench.core.errors import InputError
from veilbench.core.progress import Progress
from veilbench.io.folders import cache_folder


def memoised(
    model: str,
    texts: Sequence[str],
    compute: Callable[[list[str]], list[bytes]],
    together: int,
    progress: Progress,
) -> list[bytes]:
    """New texts are computed in order of length, and saved as they go, so a stop loses little."""
    path = cache_folder() / "computed" / f"{hashlib.sha256(model.encode()).hexdigest()[:16]}.sqlite"
    keys = {text: hashlib.sha256(text.encode(errors="replace")).digest() for text in texts}
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=120)) as store:
            store.execute("CREATE TABLE IF NOT EXISTS results (key BLOB PRIMARY KEY, value BLOB)")
            found = {}
            for text, key in keys.items():
                for (value,) in store.execute("SELECT value FROM results WHERE key = ?", (key,)):
                    found[text] = value
            new = sorted(keys.keys() - found.keys(), key=lambda text: (len(text), text))
            for start in range(0, len(new), together):
                progress(start / len(new))
                some = new[start : start + together]
                found.update(zip(some, compute(some), strict=True))
                with store:
                    pairs = ((keys[text], found[text]) for text in some)
                    store.executemany("INSERT OR IGNORE INTO results VALUES (?, ?)", pairs)
    except (sqlite3.Error, OSError) as error:
        raise InputError(
            f"Cannot use the cache {path}: {error}. Delete that file, or set VEILBENCH_CACHE to a "
            "folder that you can write to."
        ) from None
    return [found[text] for text in texts]
