"""Running Python in a new process."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

_TESTS = Path(__file__).parent
_SECONDS = 300


def start_python(code, *arguments, cwd=None, **variables):
    """Start `code`, which may import the tests' helpers. A variable set to None is removed."""
    path = os.pathsep.join(filter(None, [str(_TESTS), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": path, **variables}
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        cwd=cwd,
        env={name: str(value) for name, value in environment.items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    """What a process printed. It must succeed."""
    with process:
        try:
            output, errors = process.communicate(timeout=_SECONDS)
        finally:
            process.kill()
    assert process.returncode == 0, errors
    return output.strip()


def run_python(code, *arguments, **options):
    return output_of(start_python(code, *arguments, **options))
