import dataclasses
import hashlib
import http.server
import threading
import zipfile

import pytest
from builders import write_course

from veilbench.datasets.mooc import Mooc
from veilbench.io.description import PublicCopy
from veilbench.runner import catalog


@pytest.fixture
def served():
    """A loopback server's address, and its bodies by path, to be filled."""
    bodies = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = bodies.get(self.path, b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body) + (self.path == "/cut")))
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
    """A way to pin `mooc` to some of the server's paths."""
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
            most_bytes=2 * len(content),
        )
        monkeypatch.setattr(Mooc, "download", source)
        return base

    return pin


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


@pytest.fixture
def adult_files(home, served, monkeypatch):
    """Pins `adult` to two made-up files, which the server has in /all.zip alone."""
    (base, bodies), adult = served, catalog.dataset("adult")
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


def test_each_file_of_a_table_is_taken_from_a_zip_by_its_hash(bench, home, adult_files):
    done = bench("data fetch adult")
    assert (done.status, "CC BY 4.0" in done.err, in_cache(home)) == (0, True, adult_files)
    assert "adult: present" in bench("data list").out
    assert "already" in bench("data fetch adult").out


def test_a_fetch_from_a_folder_goes_on_where_it_stopped(bench, home, served, adult_files):
    base, bodies = served
    fetch = f"data fetch adult --mirror {base}/copy/"
    assert (bench(fetch).status, "adult: missing" in bench("data list").out) == (2, True)
    bodies["/copy/adult.data"] = adult_files["adult.data"]
    assert (bench(fetch).status, list(in_cache(home))) == (2, ["adult.data"])
    bodies |= {"/copy/adult.data": b"", "/copy/adult.test": adult_files["adult.test"]}
    assert (bench(fetch).status, in_cache(home)) == (0, adult_files)


def test_a_zip_without_the_pinned_file_is_refused(bench, home, served, adult_files, origin):
    done = bench(f"data fetch mooc --mirror {origin()}/all.zip")
    assert (done.status, "hash differs" in done.err, in_cache(home)) == (2, True, {})
