"""Long rules are cut into pieces, and call their polynomials. Neither changes a result."""

import re
from pathlib import Path

import numpy as np
import pytest
from stepping import arrays_in, random_actions
from tasks.cells import toy

import batchsim
from batchsim.compiler.backend import machine
from batchsim.compiler.backend.long_code import pieces
from batchsim.compiler.values import maths

LANES = 19  # Whole vectors, and a remainder.
SAMPLES = Path(__file__).parent / "samples"
WINDING = """
    before = np.zeros(3)
    for n in range(action + 2):
        for k in range(6):
            before[(k + action) % 3] += state.x * k
            if before[k % 3] > 9:
                break
            state.pos = np.tanh(state.pos + before[1:])
        if state.pos[0] < -0.99:
            return -n, True
    state.x = math.sin(state.x * 10.0 ** (action * 17)) + math.atan2(*state.pos)
    state.grid += np.exp(np.float32(state.x)) + np.hypot(state.x, 1e200 * action) / 1e200
"""


def text_of(env):
    stepper = env._stepper
    return stepper.runner.program(stepper.actions.dtype).translation.source("entry").text


@pytest.fixture
def cut_finely(monkeypatch, tmp_path):
    """Gives a function after which all rules count as long."""

    def begin():
        monkeypatch.setenv("BATCHSIM_CACHE_DIR", str(tmp_path))
        monkeypatch.setattr(machine, "_addresses", {})
        monkeypatch.setattr(maths, "_MOST_POLYNOMIALS", 0)
        for name, size in {"_LONG": 200, "_PIECE": 200, "_LEAST_PIECE": 20}.items():
            monkeypatch.setattr(pieces, name, size)

    return begin


@pytest.mark.parametrize(
    "task",
    [toy(WINDING), f"{SAMPLES / 'minesweeper.py'}:Minesweeper"],
    ids=["winding", "minesweeper"],
)
def test_pieces_give_the_same_bits(task, cut_finely):
    whole = batchsim.make(task, LANES)
    whole.reset(seed=1)
    cut_finely()
    cut = batchsim.make(task, LANES)
    cut.reset(seed=1)
    assert ".piece" in text_of(cut)
    for actions in random_actions(whole, 30):
        got, expected = (arrays_in(env.step(actions)) for env in (cut, whole))
        np.testing.assert_equal(got, expected)
    np.testing.assert_equal(dict(cut.snapshot().arrays), dict(whole.snapshot().arrays))


def test_a_piece_raises_for_its_own_line(cut_finely):
    cut_finely()
    task = toy(WINDING + "    state.x = state.pos[action * 5]  # !\n" + WINDING)
    env = batchsim.make(task, LANES)
    env.reset(seed=1)
    with pytest.raises(IndexError, match=re.escape(task.marked)):
        env.step(np.ones(LANES, int))


def test_no_function_grows_with_a_long_rule():
    lines = [f"if state.x < {n}: state.x = math.sin(state.x / (n + {n}))" for n in range(500)]
    text = text_of(batchsim.make(toy("\n".join(["n = state.x", *lines]))))
    assert max(each.count("\n") for each in text.split("\ndefine ")) < 2 * pieces._PIECE
    assert text.count("\n") < 130 * len(lines)


LONG_OBSERVE = """
    total = state.x
    for n in range(12):
        total = math.sin(total + n)
    for n in range(12):
        total = math.tanh(total + n)
    return math.erf(total), state.pos[state.count]  # !
"""


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_a_long_observe_is_compiled_once_and_shows_each_start(mode):
    task = toy("state.x += 1", LONG_OBSERVE, outcome="0, state.x > 2")
    compiled, plain = (
        batchsim.make(task, LANES, compiled=flag, autoreset_mode=mode, frame_stack=2)
        for flag in (True, False)
    )
    scalar = [x for x in text_of(compiled).split("\ndefine ") if ".wide" not in x.split("\n")[0]]
    assert "".join(scalar).count('call double @"erf"') == 1
    np.testing.assert_allclose(compiled.reset(seed=0)[0], plain.reset(seed=0)[0], 1e-6)
    for actions in random_actions(plain, 9):
        np.testing.assert_allclose(compiled.step(actions)[0], plain.step(actions)[0], 1e-6)


def test_a_long_observe_that_raises_at_a_start_names_its_lane():
    task = toy(observe=LONG_OBSERVE, reset="state.count = 2 * (rng.random() < 0.05)")
    env = batchsim.make(task, LANES)
    first = next(n for n in range(1, 99) if np.random.default_rng(n).random() < 0.05)
    with pytest.raises(IndexError, match=f"lane 17 .*{re.escape(task.marked)}"):
        env.reset(seed=[first if lane == 17 else 1 for lane in range(LANES)])
