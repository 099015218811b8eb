"""No command saves over one of its inputs, however it is reached."""

import os
from pathlib import Path

import pytest

import batchsim
from batchsim.cli.main import main

TASK = """
import batchsim, numpy as np
from gymnasium.spaces import Box, Discrete

class Paid(batchsim.Task):
    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)
    def __init__(self, table="pay"):
        print("reading")
        self.pay = np.loadtxt(f"{table}.gif")
    def reset(): pass
    def step(): return 0.0, True
    def observe(): return 0.0
    def render(): return np.full((2, 2, 3), np.loadtxt("sprite.gif"), np.uint8)
    @classmethod
    def validation_plan(cls, options): return batchsim.Validation(options, {"table": "held"}, 1)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("data", "links"):
        Path(name).mkdir()
    texts = {"data/x.csv": "Date,Close\n", "pay.gif": "1", "other.gif": "2", "bench.json": "{}"}
    texts |= {"sprite.gif": "3", "held.gif": "4"}
    texts |= {"inner.py": TASK, "outer.py": "from inner import Paid"}
    for name, text in texts.items():
        Path(name).write_text(text)
    batchsim.train_ppo("CartPole-v1", total_steps=1).policy.save("policy.npz")
    Path("policy.npz").rename("policy.onnx")
    Path("links/x.csv").symlink_to("../data/x.csv")
    Path("alias.json").symlink_to("inner.py")
    Path("link.png").symlink_to("other.gif")
    os.link("data/x.csv", "hard.csv")
    return tmp_path


def slow(line):
    return pytest.param(line, marks=pytest.mark.slow)


@pytest.mark.skipif(os.name != "posix", reason="needs links")
@pytest.mark.parametrize(
    "line",
    [
        "backtest policy.onnx --prices links --fills data/x.csv",
        "backtest policy.onnx --prices data --fills links/x.csv",
        "backtest policy.onnx --prices data --fills hard.csv",
        "backtest policy.onnx --prices ~/data/x.csv --fills data/../data/x.csv",
        "backtest policy.onnx --prices data --fills policy.onnx",
        "train Trading-v0 --prices links --best data/x.csv",
        "train CartPole-v1 --resume policy.onnx --best policy.onnx",
        "train CartPole-v1 --out new.npz --best new.checkpoint.npz",
        "export policy.onnx",
        "bench --load bench.json --json bench.json",
        slow("train outer.py:Paid --out inner.py"),
        slow("train outer.py:Paid --out pay.gif"),
        slow("train outer.py:Paid --grid table=pay,other --grid gamma=0.5 --plot link.png"),
        slow("render outer.py:Paid --option table=other --out other.gif"),
        slow("bench outer.py:Paid --json alias.json"),
        slow("render outer.py:Paid --out sprite.gif"),
        slow("train outer.py:Paid --out held.gif"),
        slow("train outer.py:Paid --option gamma=0.5 --out pay.gif"),
        slow("render run.npz outer.py:Paid --out other.gif"),
        slow("train outer.py:Paid --resume run.npz --best other.gif"),
    ],
)
def test_an_input_is_never_replaced(folder, capsys, line):
    if "run.npz" in line:  # Only the options stored in it lead to other.gif.
        batchsim.train_ppo("outer.py:Paid", total_steps=1, table="other").save("run.npz")

    def contents():
        files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
        return {path: path.read_bytes() for path in files}

    before = contents()
    assert main(line.split()) == 1
    assert "overwrite" in capsys.readouterr().err
    assert contents() == before


@pytest.mark.parametrize(
    ("line", "name", "needs"),
    [("render CartPole-v1 --steps 1", "batchsim.gif", "PIL"), ("export p.npz", "p.onnx", "onnx")],
)
def test_only_an_output_that_is_named_replaces_a_file(tmp_path, monkeypatch, line, name, needs):
    pytest.importorskip(needs)
    monkeypatch.chdir(tmp_path)
    batchsim.train_ppo("CartPole-v1", total_steps=1).policy.save("p.npz")
    Path(name).write_text("earlier")
    assert main(line.split()) == main(line.split()) == 0  # The second gives the same file again.
    assert Path(f"old1-{name}").read_text() == "earlier"
    made = Path(name).read_bytes()
    Path(name).write_text("unwanted")
    assert main([*line.split(), "--out", name]) == 0
    assert (Path(name).read_bytes(), len(os.listdir())) == (made, 3)
