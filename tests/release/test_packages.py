"""A wheel, an sdist and a git URL each install and run, with no compiler and no extras."""

import os
import re
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=1200, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return {
        "wheel": next(folder.glob("*.whl")),
        "sdist": next(folder.glob("*.tar.gz")),
        "git": f"git+{ROOT.as_uri()}",
    }


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_an_install_runs_the_readme_and_the_benchmark(kind, sources, tmp_path):
    venv.create(tmp_path / "venv", with_pip=True)
    programs = tmp_path / "venv" / "bin"
    env = os.environ | {
        "CC": "false",
        "CXX": "false",
        "BATCHSIM_CACHE_DIR": str(tmp_path / "cache"),
    }
    env.pop("PYTHONPATH", None)
    binaries = "--only-binary=numpy,numba,llvmlite,gymnasium,rich,cloudpickle"
    run(programs / "pip", "install", binaries, sources[kind], cwd=tmp_path, env=env)

    bare = {"cwd": tmp_path, "env": env | {"PATH": str(programs)}}
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    assert run(programs / "python", "-c", example, **bare)
    report = run(programs / "batchsim", "bench", **bare)
    assert all(task in report for task in ("CartPole-v1", "Pendulum-v1", "Trading-v0"))
    assert list((tmp_path / "venv").glob("lib/*/site-packages/batchsim/py.typed"))
    assert not list((tmp_path / "venv").glob("lib/*/site-packages/pandas"))
