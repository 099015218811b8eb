"""A task's file imports its own neighbours, whatever else the process has loaded."""

import importlib.util
import pickle
import sys

import pytest

import batchsim

TASK = """
import sys
from pathlib import Path
from engine.toys import Clock
{imports}
class Timer(Clock):
    def length(self):
        return K
"""


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    sys.modules.pop("config", None)


def project(folder, k, module="config.py", imports="from config import K"):
    (folder / module).parent.mkdir(parents=True, exist_ok=True)
    (folder / module).write_text(f"K = {k}")
    (folder / "task.py").write_text(TASK.format(imports=imports))
    return f"{folder / 'task.py'}:Timer"


def k_of(task):
    env = batchsim.make(task, compiled=False)
    return pickle.loads(pickle.dumps(env)).task.length()


@pytest.mark.parametrize(
    "layout",
    [
        (),
        ("config/__init__.py",),
        ("config/values.py", "from config.values import K"),
        (
            "lib/config.py",
            "sys.path.insert(0, str(Path(__file__).parent / 'lib'))\nfrom config import K",
        ),
    ],
    ids=["module", "package", "namespace", "added folder"],
)
def test_two_folders_keep_their_own_modules(tmp_path, layout):
    first, second = (project(tmp_path / str(k), k, *layout) for k in (2, 3))
    assert [k_of(task) for task in (first, second, first, second)] == [2, 3, 2, 3]


def test_the_program_does_not_get_them(tmp_path):
    k_of(project(tmp_path, 2))
    assert importlib.util.find_spec("config") is None


def test_the_programs_module_of_the_same_name_is_left_alone(tmp_path):
    beside_the_program = project(tmp_path / "program", 2)
    sys.path.insert(0, str(tmp_path / "program"))
    config = importlib.import_module("config")
    config.K = 7
    assert [k_of(project(tmp_path / "other", 3)), k_of(beside_the_program)] == [3, 7]
    assert sys.modules["config"] is config


def test_an_edit_to_a_neighbour_takes_effect(tmp_path):
    assert [k_of(project(tmp_path, k)) for k in (2, 3)] == [2, 3]
