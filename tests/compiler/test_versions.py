"""The Pythons that batchsim takes are the same everywhere, and any other is refused in words."""

import dis
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

from batchsim.compiler.frontend import versions

ROOT = Path(__file__).parents[2]
KNOWN = [f"{major}.{minor}" for major, minor in versions.KNOWN]
WHAT_WORKS = f"CPython {KNOWN[0]} to {KNOWN[-1]}"
OLDER, NEWER = (3, versions.KNOWN[0][1] - 1), (3, versions.KNOWN[-1][1] + 1)
# Code that makes this Python pass for another, and the name that the refusal gives it.
DISGUISES = [
    (f"sys.version_info = {(*OLDER, 0)}", f"cpython 3.{OLDER[1]}"),
    (f"sys.version_info = {(*NEWER, 0)}", f"cpython 3.{NEWER[1]}"),
    ("sys.implementation.name = 'pypy'", f"pypy 3.{sys.version_info.minor}"),
]


def test_pip_the_compiler_and_ci_agree():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    allowed = SpecifierSet(project["requires-python"])
    minors = [f"{major}.{minor}" for major in (2, 3, 4) for minor in range(100)]
    for patch in (0, 99):
        assert [minor for minor in minors if f"{minor}.{patch}" in allowed] == KNOWN
    script = (ROOT / ".ci" / "run").read_text(encoding="utf-8")
    assert re.search(r"^pythons=\((.*)\)$", script, re.MULTILINE)[1].split() == KNOWN


def test_the_common_constants_are_this_pythons():
    theirs = tuple(getattr(dis, "_common_constants", ()))
    assert theirs or "LOAD_COMMON_CONSTANT" not in dis.opmap
    assert versions.COMMON_CONSTANTS[: len(theirs)] == theirs


def failure_of(*words, **variables):
    done = subprocess.run(
        [sys.executable, *words],
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 1
    return done.stderr


@pytest.mark.parametrize(("disguise", "name"), DISGUISES)
def test_importing_on_another_python_says_what_works(disguise, name):
    # It must say so before it imports a dependency, which such a Python may well lack.
    missing = "sys.modules.update(numpy=None, numba=None, gymnasium=None)"
    errors = failure_of("-c", f"import sys; {missing}; {disguise}; import batchsim")
    assert re.fullmatch(f"ImportError: .*{WHAT_WORKS}. This is {name}: .*", errors.splitlines()[-1])


@pytest.mark.parametrize("is_made", [False, True], ids=["new venv", "old venv"])
@pytest.mark.parametrize("script", ["install", "test", "bench"])
def test_the_scripts_say_so_before_they_install(tmp_path, script, is_made):
    disguise, name = DISGUISES[1]
    (tmp_path / "sitecustomize.py").write_text(
        f"import sys\nif 'versions.py' in sys.orig_argv[-1]: {disguise}"
    )
    folder = tmp_path / "venv"
    if is_made:
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        (folder / ("Scripts" if os.name == "nt" else "bin") / "pip").touch()
    errors = failure_of(
        ROOT / "scripts" / script, VENV=str(folder), PYTHON=sys.executable, PYTHONPATH=str(tmp_path)
    )
    refusal, advice = errors.splitlines()
    assert f"{WHAT_WORKS}. This is {name}" in refusal
    assert ("Delete" if is_made else "PYTHON") in advice
    assert folder.exists() == is_made
