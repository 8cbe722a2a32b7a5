"""Output to a file or a pipe is UTF-8, although Windows gives those a legacy code page."""

import io
import json
import sys

import pytest
from made_logs import edx_line

from veilbench.cli.app import main


@pytest.mark.parametrize(("stream", "log"), [("stdout", "журнал"), ("stderr", "журнал日本")])
def test_redirected_output_is_utf_8_and_loses_nothing(home, monkeypatch, stream, log):
    (home / "журнал").write_text(f"{json.dumps(edx_line('play_video', 0))}\nbroken")
    redirected = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr(sys, stream, redirected)
    monkeypatch.setattr(sys, "argv", f"bench data import {log} --format edx --name a".split())
    with pytest.raises(SystemExit):
        main()
    redirected.flush()
    assert log in redirected.buffer.getvalue().decode("utf-8")
