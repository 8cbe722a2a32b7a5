"""Build the wheel from the tracked files, check its contents, and run it in a clean environment."""

import sys
import tempfile
import zipfile
from pathlib import Path

from clean_install import CONSTRAINTS, build_wheel, install, run, run_main_job, tracked_files

PACKAGED = ("bench/veilbench/", "defenses/", "attacks/", "leaderboard/")


def check_contents(wheel: Path) -> None:
    expected = {
        f"veilbench/{name.removeprefix('bench/veilbench/')}"
        for name in tracked_files()
        if name.startswith(PACKAGED)
    }
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    if shipped != expected:
        sys.exit(
            f"The wheel lacks {sorted(expected - shipped)} and adds {sorted(shipped - expected)}."
        )


def try_out(wheel: Path, scratch: Path) -> None:
    programs = install(wheel, CONSTRAINTS, scratch)
    # A user's own project, whose names must not hide ours.
    project = scratch / "project"
    (project / "defenses").mkdir(parents=True)
    (project / "attacks.py").write_text("raise SystemExit('the wrong attacks module')\n")
    run_main_job(programs, project)
    print(run(programs / "veilbench", "leaderboard", folder=project))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        built = build_wheel(Path(folder))
        check_contents(built)
        try_out(built, Path(folder))
