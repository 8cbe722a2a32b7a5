"""`bench data list` and `bench data fetch`, against a server on the loopback address."""

import dataclasses
import hashlib
import http.server
import re
import threading
import zipfile

import pytest
from builders import write_course

from veilbench.datasets.mooc import Mooc
from veilbench.datasets.tables.description import PublicCopy
from veilbench.runner import catalog


@pytest.fixture
def served():
    """Starts a server, and gives its URL and a dictionary of the bodies that it serves by path."""
    bodies = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = bodies.get(self.path, b"")
            self.send_response(200 if body else 404)
            # /cut announces more bytes than it sends, like a download that is cut off.
            length = len(body) + 1 if self.path == "/cut" else len(body)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args):
            pass

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}", bodies
    server.shutdown()
    server.server_close()


@pytest.fixture
def origin(home, served, monkeypatch):
    """Returns a function that makes some of the server's paths the origins of `mooc`."""
    base, bodies = served
    content = write_course(home / "served.txt", students=2).read_bytes()
    bodies |= {
        "/good": content,
        "/cut": content[:500],
        "/page": b"<!DOCTYPE html><p>Sign in",
        "/other": content[::-1],
        "/huge": content * 3,
    }

    def pin(*paths):
        source = dataclasses.replace(
            Mooc.download,
            urls=tuple(base + path for path in paths),
            sha256=(hashlib.sha256(content).hexdigest(),),
            max_bytes=2 * len(content),
        )
        monkeypatch.setattr(Mooc, "download", source)
        return base

    return pin


def listed_state(bench, name):
    """Returns the first word after a dataset's name in `bench data list`."""
    return re.search(rf"^{name}: (\w+)", bench("data list").out, re.MULTILINE)[1]


def test_fetch_shows_the_terms_and_falls_back_to_the_next_origin(bench, origin, home):
    origin("/page", "/good")
    assert listed_state(bench, "mooc") == "missing"
    done = bench("data fetch mooc")
    assert done.status == 0
    assert Mooc.terms in done.err
    (saved,) = (home / "cache/mooc").iterdir()
    assert saved.read_bytes() == (home / "served.txt").read_bytes()
    assert listed_state(bench, "mooc") == "present"
    # A second fetch succeeds without an origin, so it downloads nothing.
    origin("/gone")
    assert bench("data fetch mooc").status == 0


def test_each_bad_download_has_its_own_message_and_loses_nothing(bench, origin, home):
    earlier = write_course(home / "cache/mooc/behavior-performance.txt", students=3)
    before = earlier.read_bytes()
    paths = ("/cut", "/page", "/other", "/gone", "/huge")
    messages = set()
    for path in paths:
        url = origin(path) + path
        done = bench("data fetch mooc")
        assert done.status == 2
        assert url in done.err
        assert list(earlier.parent.iterdir()) == [earlier]
        assert earlier.read_bytes() == before
        messages.add(done.err.replace(url, ""))
    assert len(messages) == len(paths)


def test_a_mirror_replaces_the_origins_but_not_the_hash(bench, origin):
    base = origin("/gone")
    assert bench(f"data fetch mooc --mirror {base}/other").status == 2
    assert bench(f"data fetch mooc --mirror {base}/good").status == 0


def test_the_list_gives_state_origin_and_terms(bench):
    out = " ".join(bench("data list --verbose").out.split())
    assert re.search(r"mooc-sim: [\w ,]*simulated", out)
    for name, loader in catalog.datasets().items():
        assert f"{name}:" in out
        assert loader.origin
        assert loader.origin in out
        assert loader.terms
        assert loader.terms in out


@pytest.fixture
def adult_files(home, served, monkeypatch):
    """Pins `adult` to two made-up files, which the server offers only inside /all.zip."""
    base, bodies = served
    adult = catalog.dataset("adult")
    files = {"adult.data": b"first", "adult.test": b"second"}
    with zipfile.ZipFile(home / "all.zip", "w") as archive:
        for name, content in {"Index": b"other", **files}.items():
            archive.writestr(f"../{name}", content)
    bodies["/all.zip"] = (home / "all.zip").read_bytes()
    copies = {
        name: PublicCopy(sha256=hashlib.sha256(content).hexdigest(), urls=f"{base}/all.zip")
        for name, content in files.items()
    }
    pinned = adult.description.model_copy(update={"download": copies})
    monkeypatch.setattr(adult, "description", pinned)
    return files


def in_cache(home):
    return {path.name: path.read_bytes() for path in home.glob("cache/**/*") if path.is_file()}


def test_each_file_of_a_table_is_taken_from_a_zip_by_its_hash(bench, home, served, adult_files):
    done = bench("data fetch adult")
    assert (done.status, in_cache(home)) == (0, adult_files)
    assert catalog.dataset("adult").terms in done.err
    assert listed_state(bench, "adult") == "present"
    # A second fetch succeeds when the server has nothing, so it downloads nothing.
    _, bodies = served
    bodies.clear()
    assert bench("data fetch adult").status == 0


def test_a_fetch_from_a_folder_goes_on_where_it_stopped(bench, home, served, adult_files):
    base, bodies = served
    fetch = f"data fetch adult --mirror {base}/copy/"
    assert bench(fetch).status == 2
    assert listed_state(bench, "adult") == "missing"
    bodies["/copy/adult.data"] = adult_files["adult.data"]
    assert (bench(fetch).status, list(in_cache(home))) == (2, ["adult.data"])
    bodies |= {"/copy/adult.data": b"", "/copy/adult.test": adult_files["adult.test"]}
    assert (bench(fetch).status, in_cache(home)) == (0, adult_files)


def test_a_zip_without_the_pinned_file_is_refused(bench, home, served, adult_files, origin):
    done = bench(f"data fetch mooc --mirror {origin()}/all.zip")
    assert (done.status, in_cache(home)) == (2, {})
    assert "all.zip" in done.err
