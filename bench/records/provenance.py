"""What a record needs for its run to be repeated."""

import hashlib
import inspect
import platform
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

import veilbench.bench
from veilbench.bench.data.dataset import Dataset
from veilbench.bench.plugins import Plugin
from veilbench.bench.protocol.cell import Cell
from veilbench.bench.records.record import Configured, DatasetFacts, DefenseFacts, Record

LIBRARIES = ("veilbench", "torch", "numpy", "scipy", "scikit-learn")


def blank_record(cell: Cell, dataset: Dataset, device: str) -> Record:
    plugins = (cell.encoder, cell.defense, *cell.attackers, *cell.utility_models)
    code, data = _code_sha256(plugins), dataset.sha256()
    identity = (
        code,
        data,
        plugins,
        cell.defense.outside_input(),
        cell.blend,
        cell.folds,
        cell.seed,
    )
    return Record(
        status="ok",
        protocol="strict",
        command=cell.command,
        dataset=DatasetFacts(
            name=dataset.name,
            rows=len(dataset),
            people=dataset.people,
            simulated=dataset.simulated,
            sha256=data,
        ),
        encoder=Configured(name=cell.encoder.name, settings=cell.encoder.model_dump(mode="json")),
        defense=DefenseFacts(
            name=cell.defense.name,
            settings=cell.defense.model_dump(mode="json"),
            guarantee=cell.defense.guarantee(),
        ),
        attacks=[attacker.name for attacker in cell.attackers],
        folds=cell.folds,
        seed=cell.seed,
        utility={},
        leakage={},
        warnings=list(dataset.notes),
        seconds={"defense": 0, "attacks": 0},
        key=hashlib.sha256(repr(identity).encode()).hexdigest()[:16],
        code_sha256=code,
        device=device,
        versions={"python": platform.python_version()} | {n: _version(n) for n in LIBRARIES},
        created=datetime.now(UTC).isoformat(timespec="seconds"),
    )


def _code_sha256(plugins: tuple[Plugin, ...]) -> str:
    """The harness and the plug-ins' own files. The command line and leaderboard change no score."""
    files = set(Path(veilbench.bench.__file__).parent.rglob("*.py"))
    for cls in {base for plugin in plugins for base in type(plugin).__mro__}:
        source = getattr(inspect.getmodule(cls), "__file__", None)
        if issubclass(cls, Plugin) and source:
            files.add(Path(source))
    contents = {file.read_bytes().replace(b"\r\n", b"\n") for file in files}
    return hashlib.sha256(b"\0".join(sorted(contents))).hexdigest()


def _version(library: str) -> str:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return "unknown"
