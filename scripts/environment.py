"""The virtual environment that the scripts run in.

The variable PYTHON picks its interpreter, and VENV its folder. By default they are the running
Python and `.venv`. Any Python 3 can read this file, so that one that is too old can say so.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

_VERSIONS = ROOT / "batchsim" / "compiler" / "frontend" / "versions.py"


def install(extras=""):
    """Install this checkout with `extras`, unless that is done. Gives the environment's Python."""
    venv = ROOT / os.environ.get("VENV", ".venv")
    programs = venv / ("Scripts" if os.name == "nt" else "bin")
    python, stamp = str(programs / "python"), venv / f"installed-{extras or 'core'}"
    project = (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == project:
        return python

    if any(programs.glob("pip*")):
        _check(python, f"Delete {venv}, and run this again with such a Python")
    else:
        base = os.environ.get("PYTHON", sys.executable)
        _check(base, "Run this with such a Python, or set the variable PYTHON to one")
        _call(base, "-m", "venv", str(venv))
    print(f"Installing batchsim into {venv}", file=sys.stderr)
    wanted = f".[{extras}]" if extras else "."
    _call(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-e", wanted)
    stamp.write_bytes(project)
    return python


def run(extras, *words):
    """Install, and become `python WORDS` with this script's arguments, in the checkout."""
    command = [install(extras), *words, *sys.argv[1:]]
    os.chdir(ROOT)
    if os.name != "nt":
        os.execv(command[0], command)
    # Windows has no exec. Ctrl-C reaches the child too, which decides what it means.
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.exit(subprocess.call(command))


def _check(python, advice):
    """Leave if batchsim refuses this Python. It says why, more plainly than pip would."""
    if subprocess.call([python, str(_VERSIONS)]):
        sys.exit(advice)


def _call(*command):
    if subprocess.call(command, cwd=ROOT, stdout=sys.stderr):
        sys.exit(1)
