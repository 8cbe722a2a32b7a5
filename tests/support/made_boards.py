"""Published boards of a test's own."""

import importlib
from pathlib import Path

from veilbench.leaderboard import published, selection, verify

ROOT = Path(__file__).parents[2]


def publishing_script(home, monkeypatch):
    """scripts/publish.py, and all that reads published records, on empty folders under `home`."""
    monkeypatch.syspath_prepend(ROOT / "scripts")
    script = importlib.import_module("publish")
    for name in ("BOARDS", "REPRODUCTION"):
        (home / name).mkdir()
        for module in (script, published, selection, verify):
            if hasattr(module, name):
                monkeypatch.setattr(module, name, home / name)
    monkeypatch.setattr(script, "renew", lambda: None)
    return script
