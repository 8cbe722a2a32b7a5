import os

# Tests run in one process per core. This must come before NumPy and PyTorch load.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import functools
import shutil
import sys
from types import SimpleNamespace

import hypothesis
import numpy as np
import pytest
from builders import write_course

from veilbench.cli.app import main
from veilbench.runner import catalog

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("seeded")

# The modules that start an `Unseeded` generator for a real release.
UNSEEDED_MODULES = ("release.fitting", "release.output", "release.pseudonyms", "defenses.laplace")


@pytest.fixture(scope="session")
def real():
    """Loads a real dataset, or skips the test."""

    @functools.cache
    def load(name, **settings):
        loader = catalog.datasets()[name]
        if not loader.is_present():
            pytest.skip(f"needs the real data of {name}: set VEILBENCH_DATA")
        return loader(**settings).load()

    return load


@pytest.fixture(scope="session")
def real_mooc(real):
    return real("mooc")


@pytest.fixture(scope="session", autouse=True)
def scratch_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VEILBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        # Tests patch attackers and compare repeated runs, so none may get another's baselines.
        patch.setenv("VEILBENCH_BASELINES_MB", "0")
        yield


@pytest.fixture(autouse=True)
def seeded_releases(request, monkeypatch):
    """Seeds the noise and the shuffles of real releases, so that a test cannot fail by chance.

    Each release still gets other draws. A test of the real randomness is marked `real_noise`.
    """
    if not request.node.get_closest_marker("real_noise"):
        parent = np.random.default_rng(0)
        for module in UNSEEDED_MODULES:
            monkeypatch.setattr(f"veilbench.{module}.Unseeded", lambda: parent.spawn(1)[0])


@pytest.fixture
def fixed_noise(seeded_releases, monkeypatch):
    """Gives every release the same noise, which is that of the outputs in `tests/fixtures`."""
    monkeypatch.setattr("veilbench.release.fitting.Unseeded", lambda: np.random.default_rng(0))


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty working folder, data folder and cache."""
    monkeypatch.setenv("VEILBENCH_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("VEILBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def fresh_catalog(home):
    def forget():
        for found in (
            catalog.defenses,
            catalog.attackers,
            catalog.specialised_attackers,
            catalog.built_in_datasets,
        ):
            found.cache_clear()
        catalog.problems.clear()

    forget()
    yield
    forget()
    for name, module in list(sys.modules.items()):
        if str(home) in str(vars(module).get("__file__")):
            del sys.modules[name]


@pytest.fixture
def small_course(home):
    """A made-up table in the real one's format, where `mooc` looks for it."""
    return write_course(home / "data/mooc/behavior-performance.txt")


@pytest.fixture
def small_ensembles(monkeypatch):
    """Makes `prediction` and `channel` quicker, for tests that do not judge how well they do."""
    monkeypatch.setattr("veilbench.models.task_models.MEMBERS", 1)
    monkeypatch.setattr("veilbench.models.boosting.MAX_ROUNDS", 20)


@pytest.fixture
def linear_tasks(request, monkeypatch):
    """Scores tasks with the linear model alone. The other models take most of a small run's time.

    The attackers are unchanged. A test that needs every model is marked `all_task_models`.
    """
    if not request.node.get_closest_marker("all_task_models"):
        monkeypatch.setattr("veilbench.runner.resolve.UTILITY_MODELS", ("linear",))


@pytest.fixture
def bench(home, linear_tasks, monkeypatch, capsys):
    """Runs a command. Each sentence stays on one line, unless `wrap` asks for 80 columns."""

    def call(line, wrap=False):
        monkeypatch.setenv("COLUMNS", "" if wrap else "2000")
        monkeypatch.setattr(
            sys, "argv", ["bench", *(line.split() if isinstance(line, str) else line)]
        )
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code, out=out, err=err)

    return call


@pytest.fixture(scope="module")
def chromium():
    from selenium import webdriver

    if not (driver := shutil.which("chromedriver")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium and its driver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    for flag in ("headless", "no-sandbox", "disable-gpu", "disable-background-networking"):
        options.add_argument(f"--{flag}")
    options.add_argument("--disable-dev-shm-usage")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser
