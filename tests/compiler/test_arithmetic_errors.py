"""Where arithmetic raises in a rule and where it does not, and what kind of number a field is."""

import re

import numpy as np
import pytest
from snippets import assert_agree
from tasks.cells import run_cell, toy

import batchsim

_FIELDS = """
import math
import numpy as np
from gymnasium.spaces import Box
import batchsim

class Fields(batchsim.Task):
    observation_space, action_space = Box(0, 1, (1,)), Box(-1, 1, (1,))

    class State:
        x: float = 1 + 2**-40
        zero = 0.0
        real: np.float64
        other = np.float32(0)
        count: int = 2**62
        word: np.int64 = 2**62
        small: np.uint8 = 200
        flag: bool = True

    class Params:
        mass: float = 2.0

    class Info:
        out = np.zeros(14)

    def reset():
        pass

    def observe():
        return 0.0

    def step(state, params, action, info):
        raised = 0
        for divisor in (state.zero, params.mass - 2, abs(state.zero) * 3, state.real, state.other):
            try:
                1 / divisor
            except ZeroDivisionError:
                raised += 1
        state.x += action[0]
        info.out = [
            raised,
            (state.x > 0) + (params.mass > 0),
            (math.sqrt(state.x) > 0) + (round(state.x, 1) ** 2 > 0) + (max(state.x, 0.5) > 0),
            (state.real >= 0) + (state.other >= 0),
            (action[0] + state.zero >= 0) + (state.zero + action[0] >= 0),
            (state.x - 1) * 2**40,
            ((state.x * np.ones(1, np.float32))[0] - 1) * 2**40,
            (max(state.x, 0.5) * np.float32(1) - 1) * 2**40,
            state.word * 4,
            state.word // 0,
            state.small + state.small,
            state.flag + state.flag,
            (state.count > 0) + (state.small > 0),
            np.sqrt(params.mass) / 0,
        ]
        return 0.0, False
"""


def stepped(task, lanes=16, **options):
    env = batchsim.make(task, lanes, **options)
    env.reset(seed=0)
    return env.step(np.ones(lanes, int))


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("state_dtype", ["float64", "float32"])
def test_a_field_is_pythons_number_unless_declared_as_numpys(compiled, state_dtype):
    env = batchsim.make(run_cell(_FIELDS, "Fields"), compiled=compiled, state_dtype=state_dtype)
    env.reset()
    with np.errstate(all="ignore"):
        out = env.step(np.zeros((1, 1), np.float32))[4]["out"][0]
    kept = int(state_dtype == "float64")
    assert out.tolist() == [3, 2, 3, 1, 1, kept, kept, kept, 0, 0, 400, 2, 2, np.inf]


@pytest.mark.parametrize(
    "step",
    [
        "big = (action + 20) * 10**18  # !\nstate.x = float(big + 1)",
        "state.flag = (action + 20) * 10**18 < 2**64  # !",
        "state.flag = (action + 20) * 10**18 >> 60 > 9  # !",
        "state.flag = int(action * 1e19) > 0  # !",
        "state.x = sum([2**62 + action] * 2)  # !",
        "for _ in range(500 * action):\n    state.count = 3 * state.count + 1  # !",
    ],
)
def test_no_except_catches_an_overflow_that_python_would_not_have(step):
    indented = step.replace("\n", "\n    ")
    task = toy(f"try:\n    {indented}\nexcept BaseException:\n    pass")
    with pytest.raises(OverflowError, match=f"64 bits.*{re.escape(task.marked)}"):
        stepped(task)


def test_pythons_own_errors_can_be_caught():
    def caught(expression, error):
        return f"try:\n    return {expression}\nexcept {error}:\n    return -7"

    assert_agree(
        [
            caught("7 // i + 7 % j + x / i", "ZeroDivisionError"),
            caught("(x * 1e300) ** i + math.exp(300 * j)", "OverflowError"),
            caught("int(math.inf * i)", "(OverflowError, ValueError)"),
            caught("math.sin(math.inf * i) + (1 << j - 1)", "ValueError"),
            "k[0] // i, u[0] / i, k[0] * 2**62 * 4, np.mean(k[:i]), np.divide(x, i), np.mod(j, i)",
            "total = 0\nfor a in u[:i]:\n    total += a\nreturn isinstance(total, int), total",
            "xs = [0]\nfor item in u[:i]:\n    xs.append(float(item))\nreturn type(xs[-1]) is int",
            "h = i\nfor n in range(99 + j):\n    h = (h * 2**40 + n) % (2**61 - 1)\nreturn h % 99",
            caught("k[np.uint64(i) - np.uint64(1)]", "(IndexError, OverflowError)"),
            caught("np.uint64(i - 1.0)", "OverflowError"),
            "(k.astype(np.uint64) - 1).tolist()[0] % 99, (k[:1].astype(np.uint64) - 1).item() >> 9",
            "type(2 ** (i - 2)) is int, x * 10 ** (j - 2)",
        ]
    )


def test_a_constant_beyond_64_bits_never_wraps():
    with pytest.raises(TypeError, match="does not fit the 64 bits"):
        stepped(toy("for n in range(action, 2**63):\n    break"))


def test_an_error_names_the_lane_and_the_line():
    task = toy("state.x = 1 / (state.count - action)  # !")
    env = batchsim.make(task, 32)
    env.reset()
    with pytest.raises(ZeroDivisionError, match=f"lane 21 .*{re.escape(task.marked)}"):
        env.step(np.arange(32) != 21)


def test_a_negative_power_of_an_integer_is_no_integer():
    with pytest.raises(ValueError, match="make the base a float"):
        stepped(toy("state.count = 2 ** (action - 2) % 4"))


def test_check_bounds_gives_up_these_checks():
    outcome = "(action * 2**62 * 4 + 5 // (action - 1)) + 1 / (state.x * 0) ** 2, False"
    assert stepped(toy(outcome=outcome, members="check_bounds = False"))[1][0] == np.inf


def test_a_reward_that_starts_as_an_integer_costs_nothing():
    def operations(zero, one):
        step = f"""
            reward = {zero}
            if state.x > 0:
                reward = 0.5
            elif action:
                reward += {one}
            reward -= {one}
            for item in state.pos:
                reward += item * max({zero}, state.x)
        """
        stepper = batchsim.make(toy(step, outcome="reward, False"))._stepper
        text = stepper.runner.program(stepper.actions.dtype).translation.source("entry").text
        wide = re.search(r'@"advance.wide"\([^\n]*\{\n.*?\n}', text, re.S)[0]
        return len(re.findall(r"= (select|[fi]cmp|f?add|f?sub|f?mul|sitofp) ", wide))

    assert operations("0", "1") == operations("0.0", "1.0")


@pytest.mark.filterwarnings("error")
def test_dividing_the_lowest_integer():
    (env := batchsim.make(toy("state.count = np.int8(-128) // np.int8(action + 2)"), 2)).reset()
    assert env.step([0, 1])[0][:, 1].tolist() == [-64, -43]
    step = "state.count = -(2**63) + int(action); state.count //= int(action) - 1"
    (env := batchsim.make(toy(step))).reset()
    with pytest.raises(OverflowError):
        env.step([0])
