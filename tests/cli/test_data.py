import dataclasses
import hashlib
import http.server
import threading

import pytest
from builders import write_course

from veilbench.datasets.mooc import Mooc
from veilbench.running import catalog


@pytest.fixture
def origin(home, monkeypatch):
    """A loopback server, and a way to pin `mooc` to some of its paths."""
    content = write_course(home / "served.txt", students=2).read_bytes()
    bodies = {
        "/cut": content[:500],
        "/page": b"<!DOCTYPE html><p>Sign in",
        "/other": content[::-1],
        "/huge": content * 3,
    }

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = bodies.get(self.path, content)
            self.send_response(404 if self.path == "/gone" else 200)
            self.send_header("Content-Length", str(len(content if self.path == "/cut" else body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args):
            pass

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    base = f"http://127.0.0.1:{server.server_port}"

    def pin(*paths):
        source = dataclasses.replace(
            Mooc.download,
            urls=tuple(base + path for path in paths),
            sha256=(hashlib.sha256(content).hexdigest(),),
            most_bytes=2 * len(content),
        )
        monkeypatch.setattr(Mooc, "download", source)
        return base

    yield pin
    server.shutdown()
    server.server_close()


def test_fetch_shows_the_terms_and_falls_back_to_the_next_origin(bench, origin, home):
    origin("/page", "/good")
    assert "mooc: missing" in bench("data list").out
    done = bench("data fetch mooc")
    assert done.status == 0
    assert "No licence is stated" in done.err
    (saved,) = (home / "cache/mooc").iterdir()
    assert saved.read_bytes() == (home / "served.txt").read_bytes()
    assert "mooc: present" in bench("data list").out
    origin("/gone")
    assert "already" in bench("data fetch mooc").out


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/cut", "was cut off"),
        ("/page", "web page"),
        ("/other", "hash differs"),
        ("/gone", "Not Found"),
        ("/huge", "larger than"),
    ],
)
def test_a_bad_download_is_named_and_loses_nothing(bench, origin, home, path, cause):
    earlier = write_course(home / "cache/mooc/behavior-performance.txt", students=3)
    before = earlier.read_bytes()
    origin(path)
    done = bench("data fetch mooc")
    assert done.status == 2
    assert cause in done.err
    assert list(earlier.parent.iterdir()) == [earlier]
    assert earlier.read_bytes() == before


def test_a_mirror_replaces_the_origins_but_not_the_hash(bench, origin):
    base = origin("/gone")
    assert bench(f"data fetch mooc --mirror {base}/other").status == 2
    assert bench(f"data fetch mooc --mirror {base}/good").status == 0


def test_the_list_gives_state_origin_and_terms(bench):
    out = bench("data list").out
    assert "mooc-sim: built in, simulated" in out
    assert out.count("Origin:") == out.count("Terms:") == len(catalog.datasets())
