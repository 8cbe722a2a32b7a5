"""Build the wheel from the tracked files, check its contents, and run it in a clean environment."""

import json
import shutil
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGED = ("bench/veilbench/", "defenses/", "attacks/", "leaderboard/")


def run(*command: object, folder: Path) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def build(scratch: Path) -> Path:
    tracked = run("git", "ls-files", folder=ROOT).splitlines()
    for name in tracked:
        (scratch / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, scratch / "source" / name)
    run(sys.executable, "-m", "build", "--wheel", "--outdir", scratch, "source", folder=scratch)
    (wheel,) = scratch.glob("*.whl")
    expected = {
        f"veilbench/{name.removeprefix('bench/veilbench/')}"
        for name in tracked
        if name.startswith(PACKAGED)
    }
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    if shipped != expected:
        sys.exit(
            f"The wheel lacks {sorted(expected - shipped)} and adds {sorted(shipped - expected)}."
        )
    return wheel


def try_out(wheel: Path, scratch: Path) -> None:
    venv.create(scratch / "clean", with_pip=True)
    programs, constraints = scratch / "clean" / "bin", ROOT / "constraints.txt"
    torch = next(line for line in constraints.read_text().split() if line.startswith("torch=="))
    for package in (torch, wheel):
        run(programs / "pip", "install", "--quiet", "-c", constraints, package, folder=scratch)
    # A user's own project, whose names must not hide ours.
    project = scratch / "project"
    (project / "defenses").mkdir(parents=True)
    (project / "attacks.py").write_text("raise SystemExit('the wrong attacks module')\n")
    print(run(programs / "bench", "run", "--defense", "gan", "--attack", "mlp", folder=project))
    (record,) = (project / "results").iterdir()
    if json.loads(record.read_text())["status"] != "ok":
        sys.exit("The main job failed.")
    print(run(programs / "veilbench", "leaderboard", folder=project))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        try_out(build(Path(folder)), Path(folder))
