"""`batchsim train` and `batchsim eval`."""

import os
from pathlib import Path

import numpy as np
import pytest

import batchsim
from batchsim.cli.main import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, *more, status=0):
        assert main([*line.split(), *more]) == status
        output = capsys.readouterr()
        return output.err if status else output.out

    return run


def test_trains_to_a_target_and_evaluates(command):
    assert "reached 475" in command("train CartPole-v1 --target 475 --option frame_stack=2")
    report = command("eval CartPole-v1.npz --episodes 50")
    assert float(report.split("mean return")[1].split()[0]) > 450


def test_several_seeds_and_a_plot(command):
    pytest.importorskip("matplotlib")
    command("train Pendulum-v1 --steps 9000 --seeds 2 --out p.npz --plot p.png --set hidden=8")
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    one, other = (batchsim.load_policy(f"p-seed{seed}.npz") for seed in range(2))
    assert one.hidden == (8,)
    assert not np.array_equal(one.weights, other.weights)


@pytest.mark.parametrize("resume", ["", "part.npz", "part.checkpoint.npz"])
def test_resumes(command, resume):
    command("train CartPole-v1 --steps 9000 --out whole.npz --seed 2")
    command("train CartPole-v1 --steps 3000 --out part.npz --seed 2")
    command(f"train CartPole-v1 --steps 9000 --out part.npz --resume {resume}")
    assert Path("part.npz").read_bytes() == Path("whole.npz").read_bytes()


def test_trains_on_one_period_of_prices_and_reports_on_the_next(command):
    pytest.importorskip("pandas")
    dates = np.datetime64("2020-01-01") + np.arange(100)
    rows = (f"{date},{100 + day % 7},{50 + day % 3}\n" for day, date in enumerate(dates))
    Path("prices.csv").write_text("date,A,B\n" + "".join(rows))
    report = command("train Trading-v0 --prices prices.csv --split 2020-03-01 --steps 1")
    assert "Out of sample" in report
    assert batchsim.load_policy("Trading-v0.npz").dates == ("2020-01-01", "2020-02-29")


@pytest.mark.skipif(os.name != "posix", reason="needs links and devices")
def test_a_device_gets_no_checkpoint_beside_it(command):
    Path("sink").symlink_to(os.devnull)
    command("train CartPole-v1 --steps 1 --out sink")
    assert os.listdir() == ["sink"]


def test_a_task_in_a_file(command):
    task = f"{Path(__file__).with_name('toys.py')}:Maze"
    command("train --steps 1", task)
    assert "mean return" in command("eval Maze.npz", task)
    assert "file.py:Task" in command("eval Maze.npz", status=1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train CartPole-v1 --set gama=0.9", "Did you mean 'gamma'"),
        ("train CartPole-v1 --out missing/p.npz", "folder does not exist"),
        ("train CartPole-v1 --plot p.txt", "plot file ending"),
        ("train CartPole-v1 --resume", "No such file"),
        ("train CartPole-v1 --option seed=3", "--option cannot set seed"),
        ("train CartPole-v1 --out p.onnx", "batchsim export"),
        ("train CartPole-v1 --best p.pt", "no .pt file"),
        ("train CartPole-v1 --option gamma=0.1", "write --set gamma="),
        ("train CartPole-v1 --gap 0", "need --prices"),
        ("train CartPole-v1 --no-dayfirst", "--dayfirst needs --prices"),
        ("train CartPole-v1 --symbols A", "--symbols needs --prices"),
        ("train CartPole-v1 --set gamma=0.5 --grid set.gamma=0.1,0.2", "twice"),
        ("train CartPole-v1 --grid gamma=0.5 --grid set.gamma=0.1,0.2", "twice"),
        ("train CartPole-v1 --set num_envs=4 --option num_envs=8", "twice"),
        ("train CartPole-v1 --grid num_threads=1,2", "changes no result"),
        ("render CartPole-v1 --option num_envs=4", "--lanes"),
        ("render CartPole-v1 --ignore masks", "needs a policy"),
        ("bench CartPole-v1 --seeds 3", "needs --train"),
        ("bench CartPole-v1 --peers none --timeout 3", "--timeout"),
        ("bench CartPole-v1 --stack 2 --option frame_stack=3", "twice"),
        ("bench CartPole-v1 --json results.csv", "no .csv file"),
        ("backtest p.npz --prices p.csv --fills fills.xlsx", "no .xlsx file"),
        ("eval missing.npz", "No such file"),
        ("eval CartPole-v1", "takes a policy file"),
    ],
)
def test_an_error_is_one_line_and_writes_nothing(command, line, message):
    error = command(line, status=1)
    assert message in error
    assert error.count("\n") == 1
    assert not list(Path().iterdir())


def test_train_never_saves_over_its_own_files(command):
    Path("toys.py").write_text(source := Path(__file__).with_name("toys.py").read_text())
    assert "overwrite" in command("train toys.py:Maze --out toys.py", status=1)
    assert Path("toys.py").read_text() == source
    for plot in ("p.png", "p.checkpoint.png"):
        assert "overwrite" in command(f"train CartPole-v1 --out p.png --plot {plot}", status=1)
    command("train CartPole-v1 --steps 1 --out p.npz")
    assert "overwrite" in command(
        "train CartPole-v1 --resume p.npz --out p.checkpoint.npz", status=1
    )
    Path("p.npz").rename("p.gif")
    assert "overwrite" in command("render p.gif --out p.gif", status=1)


def test_a_run_too_short_for_an_episode_says_so(command):
    assert "too few for an episode to end" in command("train Pendulum-v1 --steps 1")


def test_a_setting_cannot_have_two_values(capsys):
    with pytest.raises(SystemExit):
        main(["train", "CartPole-v1", "--set", "gamma=0.5", "--set", "gamma=0.9"])
    assert "--set gives gamma twice" in capsys.readouterr().err
