"""`batchsim train` with several runs, logs and the best policy."""

import os
from pathlib import Path

import numpy as np
import pytest
from learn.toys import Clock
from processes import start_python

import batchsim
from batchsim.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore:only progress.csv")


@pytest.fixture
def train(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert main(["train", *line.split()]) == status
        return capsys.readouterr()

    return run


def test_a_grid_saves_each_run_and_resumes_them_all(train):
    line = "CartPole-v1 --seeds 2 --grid hidden=3,4 --grid gravity=5.0 --out l/p.npz --log-dir l"
    out = train(f"{line} --steps 1").out
    assert "hidden=4, gravity=5.0, seed 1: " in out
    assert "interquartile mean" in out
    Path("l/p-hidden=3_gravity=5.0-seed0.checkpoint.npz").unlink()
    train(f"{line} --steps 3000 --resume --best")
    for width, seed in ((3, 0), (4, 1)):
        name = f"hidden={width}_gravity=5.0-seed{seed}"
        alone = batchsim.train_ppo("CartPole-v1", seed, None, 3000, hidden=(width,), gravity=5.0)
        for policy, kind in ((alone.policy, ""), (alone.best_policy, ".best")):
            policy.save("alone")
            assert Path(f"l/p-{name}{kind}.npz").read_bytes() == Path("alone").read_bytes()
        steps = np.loadtxt(f"l/{name}/progress.csv", delimiter=",", skiprows=1, usecols=0)
        assert steps.tolist() == alone.history["steps"].tolist()


def test_a_failed_run_fails_the_command_and_spares_the_others(train):
    output = train("Pendulum-v1 --steps 1 --grid learning_rate=1e6,1e-3 --out p.npz", status=1)
    assert "diverged" in output.out
    assert output.err.endswith("1 of 2 runs failed\n")
    assert batchsim.load_policy("p-learning_rate=0.001-seed0.npz")


def test_another_run_s_files_are_kept_together(train):
    def files():
        return {path.name: path.read_bytes() for path in Path().iterdir()}

    train("CartPole-v1 --steps 1 --out a.npz --seed 3")
    train("CartPole-v1 --steps 1 --out b.npz --best")
    before = files()
    assert "old1-b.npz" in train("CartPole-v1 --steps 2000 --resume a.npz --out b.npz").err
    for name in ("b.npz", "b.checkpoint.npz", "b.best.npz"):
        assert files()[f"old1-{name}"] == before[name]
    assert "seed 3: 3,072" in train("CartPole-v1 --steps 3000 --resume --out b.npz").out
    assert "seed 0: 2,048" in train("CartPole-v1 --steps 2000 --resume --out old1-b.npz").out
    assert not list(Path().glob("old2*"))
    assert "has seed 3" in train("CartPole-v1 --resume --out b.npz --seed 0", status=1).err
    assert "overwrite" in train("CartPole-v1 --resume a.npz --out b.npz --best a.npz", status=1).err
    Path("b.checkpoint.npz").unlink()
    assert "old2-b.npz" in train("CartPole-v1 --steps 2000 --resume a.npz --out b.npz").err


def test_a_sweep_that_is_run_twice_keeps_the_first_one_s_files(train):
    def contents():
        return {path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    train("CartPole-v1 --steps 1 --seeds 2 --log-dir logs")
    before = contents()
    train("CartPole-v1 --steps 2000 --seeds 2 --log-dir logs")
    assert before < contents()


class Arrivals(Clock):
    def __init__(self, lam=5.0):
        self.lam = lam


@pytest.mark.slow
def test_an_option_is_the_task_s_and_a_setting_is_ppo_s(train):
    line = f"{__file__}:Arrivals --steps 1 --out p.npz"
    assert "warning" not in train(f"{line} --option lam=3 --set lam=0.5").err
    run = batchsim.train_ppo(Arrivals, resume="p.checkpoint.npz")
    assert (run.settings.lam, run.policy.options) == (0.5, {"lam": 3})
    assert "--grid option.lam" in train(f"{line} --grid lam=0.5,1", status=1).err
    train(f"{line} --grid option.lam=2,3")
    assert batchsim.load_policy("p-option.lam=2-seed0.npz").options == {"lam": 2}


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs signals that kill")
@pytest.mark.parametrize(("name", "status"), [("SIGTERM", -15), ("SIGINT", 130)])
def test_a_stopped_sweep_goes_on(train, tmp_path, name, status):
    line = "CartPole-v1 --seeds 3 --threads 1 --out p.npz --steps"
    code = f"""
        import signal, sys
        from batchsim.cli.main import main
        from batchsim.learn.train.stopping import EvaluationSchedule
        stop = lambda self: self._state.updates == 2 and signal.raise_signal(signal.{name})
        EvaluationSchedule.check = stop
        sys.exit(main("train {line} 1e12".split()))
    """
    with start_python(code, cwd=tmp_path) as process:
        process.communicate(timeout=300)
    assert process.returncode == status
    assert os.listdir() == ["p-seed0.checkpoint.npz"]
    assert batchsim.train_ppo("CartPole-v1", 0, None, 1, resume="p-seed0.checkpoint.npz").steps > 1
    train(f"{line} 1 --resume")
    assert len(os.listdir()) == 6


@pytest.mark.parametrize(
    "flags", ["--grid total_steps=1,2", "--option total_steps=1", "--steps 0", "--log-dir file"]
)
def test_a_message_names_the_flag_that_was_given(train, flags):
    Path("file").touch()
    assert f"error: {flags.split()[0]} " in train(f"CartPole-v1 {flags}", status=1).err
