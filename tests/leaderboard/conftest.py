import pytest

from veilbench.leaderboard import selection


@pytest.fixture(autouse=True)
def no_published_boards(tmp_path_factory, monkeypatch):
    """Hides the published boards from the commands, which would load them all on each call."""
    monkeypatch.setattr(selection, "BOARDS", tmp_path_factory.mktemp("boards"))
