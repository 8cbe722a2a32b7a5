"""Copy a sweep's records into leaderboard/results, rounded and without spaces.

python scripts/publish.py results
"""

import json
import sys
from pathlib import Path

from veilbench.bench.records import store
from veilbench.cli.leaderboard import PUBLISHED

PLACES = 5


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    records, skipped = store.load_all(Path(sys.argv[1]))
    if skipped or any(record.status != "ok" for record in records):
        sys.exit("\n".join([*skipped, "Publish only whole, scored records."]))
    commands = {record.command for record in records}
    for old in store.load_all(PUBLISHED)[0]:
        if old.command in commands:
            store.path_of(old, PUBLISHED).unlink()
    for record in records:
        content = record.model_dump(mode="json", exclude_none=True)
        for part in ("utility", "leakage", "seconds"):
            text = json.dumps(content[part])
            content[part] = json.loads(text, parse_float=lambda each: round(float(each), PLACES))
        compact = json.dumps(content, separators=(",", ":"))
        store.path_of(record, PUBLISHED).write_text(f"{compact}\n")


if __name__ == "__main__":
    main()
