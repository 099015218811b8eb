"""Whatever goes wrong, the command prints one line and exits with a status other than 0."""

import subprocess
import sys

import pytest

import batchsim
from batchsim.cli import list as list_command
from batchsim.cli.main import main


def failure(capsys, *words):
    """(the exit status, the one line)."""
    try:
        status = main(words)
    except SystemExit as stop:
        status = stop.code
    (line,) = capsys.readouterr().err.splitlines()
    assert line.isprintable()
    return status, line


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("bnech", "Did you mean 'bench'"),
        ("--colour", "--colour"),
        ("bench --lane 4", "Did you mean '--lanes'"),
        ("bench --lanes many", "--lanes"),
        ("bench CartPol", "Did you mean 'CartPole-v1'"),
        ("bench CartPole-v1 --lanes 1000000000000", "of memory"),
        ("train", "task"),
        ("train CartPole-v1 --option gravty=3", "Did you mean 'gravity'"),
        ("train CartPole-v1 --option gravity", "NAME=VALUE"),
        ("train missing.py:Task", "no task file missing.py"),
        ("train \x1b[2J", r"\x1b[2J"),
        ("eval missing.npz", "missing.npz"),
    ],
)
def test_bad_arguments(capsys, monkeypatch, tmp_path, words, expected):
    monkeypatch.chdir(tmp_path)
    status, line = failure(capsys, *words.split())
    assert status in (1, 2)
    assert expected in line


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (RuntimeError("two\nlines \x1b[31m"), (1, r"batchsim: error: two lines \x1b[31m")),
        (MemoryError(), (1, "batchsim: error: MemoryError")),
        (KeyboardInterrupt(), (130, "batchsim: interrupted: stopped by Ctrl-C")),
    ],
)
def test_errors_inside_a_command(capsys, monkeypatch, error, expected):
    def fail(args):
        raise error

    monkeypatch.setattr(list_command, "run", fail)
    monkeypatch.delenv("BATCHSIM_TRACEBACK", raising=False)
    assert failure(capsys, "list") == expected


def test_a_traceback_can_be_asked_for(monkeypatch):
    monkeypatch.setenv("BATCHSIM_TRACEBACK", "1")
    with pytest.raises(ValueError, match="unknown task"):
        main(["train", "CartPol"])


def test_python_dash_m_passes_on_the_status():
    def run(*words):
        command = [sys.executable, "-m", "batchsim", *words]
        result = subprocess.run(command, capture_output=True, text=True)
        return result.returncode, result.stdout, len(result.stderr.splitlines())

    assert run("--version") == (0, f"batchsim {batchsim.__version__}\n", 0)
    assert run("train", "CartPol") == (1, "", 1)
