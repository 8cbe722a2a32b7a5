"""Run a command in the project's own environment, setting that up first if need be.

python3 scripts/start.py bench run --defense gan --attack mlp
python3 scripts/start.py pytest
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

LEAST_PYTHON = (3, 11)
ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
CONSTRAINTS = ROOT / "constraints.txt"


def set_up() -> None:
    wanted = b"".join(
        (bytes(ROOT), CONSTRAINTS.read_bytes(), (ROOT / "pyproject.toml").read_bytes())
    )
    stamp = ENVIRONMENT / f"installed-{hashlib.sha256(wanted).hexdigest()[:16]}"
    if stamp.exists():
        return
    print(f"Setting up {ENVIRONMENT}. This takes a few minutes, once.", file=sys.stderr)
    if not shutil.which("pip", path=str(PROGRAMS)):
        venv.create(ENVIRONMENT, with_pip=True)
    install = [str(PROGRAMS / "python"), "-m", "pip", "install", "--quiet", "-c", CONSTRAINTS.name]
    # PyTorch goes first and alone, so that no other package chooses its build.
    torch = next(line for line in CONSTRAINTS.read_text().split() if line.startswith("torch=="))
    for packages in ([torch], ["--editable", ".[test,checks,docs]"]):
        if subprocess.run([*install, *packages], cwd=ROOT, stdout=sys.stderr).returncode:
            sys.exit("The set-up failed; pip's message is above. Run this again to resume.")
    for old in ENVIRONMENT.glob("installed-*"):
        old.unlink()
    stamp.touch()


def main() -> None:
    if sys.version_info < LEAST_PYTHON:
        sys.exit(f"Veilbench needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    set_up()
    program = shutil.which(sys.argv[1], path=str(PROGRAMS))
    if program is None:
        sys.exit(f"There is no program {sys.argv[1]!r} in {PROGRAMS}.\n\n{__doc__}")
    try:
        sys.exit(subprocess.run([program, *sys.argv[2:]]).returncode)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
