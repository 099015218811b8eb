"""A field keeps the numbers that it is assigned, or raises with the line, compiled or not."""

import re

import numpy as np
import pytest
from tasks.cells import run_cell

import batchsim

_TASK = """
import numpy as np
from gymnasium.spaces import Box, Discrete
import batchsim

class Narrow(batchsim.Task):
    observation_space, action_space = Box(0, 1, (1,)), Discrete(99)

    class State:
        one: int = 1
        byte = np.uint8(0)
        flag: bool
        single = np.float32(0)
        real: float
        octets = np.zeros(2, np.uint8)
        small = np.zeros(2, np.int8)
        huge = np.zeros(2, np.uint64)
        whole = np.zeros(2, int)
        flags = np.zeros(2, bool)
        singles = np.zeros(2, np.float32)
        reals = np.zeros(2)
        board = np.zeros((9, 9), np.int8)

    class Info:
        shown = np.zeros(2, np.int16)

    def reset():
        pass

    def observe():
        return 0.0

    def step(state, action, info):
        one = state.one
{steps}
        return 0.0, False
"""
# `one` is 1, but not a constant. Each step has what it raises, or a field and what that then holds.
STEPS = {
    "state.byte = 255 * one": ("byte", 255),
    "state.byte = np.int64(300 * one)": OverflowError,
    "state.byte = np.int64(-1)": OverflowError,
    "state.flag = 1.0 * one": ("flag", True),
    "state.flag = 2 * one": OverflowError,
    "state.flag = 0.5 * one": TypeError,
    "state.single = 0.1 * one": ("single", np.float32(0.1)),
    "state.single = -np.inf * one": ("single", -np.inf),
    "state.single = 1e39 * one": OverflowError,
    "state.single = 2**24 + one": OverflowError,
    "state.real = -(2**62) * one": ("real", -(2.0**62)),
    "state.real = -(2**53) - one": OverflowError,
    "state.real = 2**70": ("real", 2.0**70),
    "state.real = 2**70 + 1": OverflowError,
    "state.octets = np.array([255, 0]) * one": ("octets", [255, 0]),
    "state.octets = np.array([300, 1]) * one": OverflowError,
    "state.octets = np.array([1, -1])": OverflowError,
    "state.octets = [np.int64(256 * one), 0]": OverflowError,
    "state.small = np.full(2, 128 * one, np.uint8)": OverflowError,
    "state.huge = np.array([0, -one])": OverflowError,
    "state.whole = np.full(2, one, np.uint64) << 63": OverflowError,
    "state.flags = np.array([0, 2]) * one": OverflowError,
    "state.singles = np.array([0, 1e39]) * one": OverflowError,
    "state.reals = np.array([0, 2**53]) + one": OverflowError,
    "state.board = np.arange(81).reshape(9, 9) * 2 * one": OverflowError,
    "info.shown = np.array([0, 40_000]) * one": OverflowError,
    "state.whole[0] = 3.0 * one": ("whole", [3, 0]),
    "state.whole[0] = 0.5 * one": TypeError,
    "state.whole[0] = 2.0**63 * one": OverflowError,
    "state.whole[0] += 0.5": TypeError,
    "state.whole[:] = np.array([1, np.nan]) * one": TypeError,
    "state.whole.fill(0.5 * one)": TypeError,
    "state.whole.flat[one] = 0.5": TypeError,
    "np.put(state.octets, [0], np.array([300 * one]))": OverflowError,
    "state.octets[one] = np.int64(-one)": OverflowError,
    "state.octets[state.octets == 0] = np.int64(300 * one)": OverflowError,
    "state.octets[[1, 0]] = np.array([3, 300]) * one": OverflowError,
    "state.flags[0] = 2": OverflowError,
    "state.singles[:1] = 1e39 * one": OverflowError,
    "state.board.T[one][2:4] = np.array([1, 128])": OverflowError,
    "info.shown[:] = np.array([0, 40_000]) * one": OverflowError,
    "state.whole = state.whole + 1; state.whole[0] = 0.5 * one": TypeError,
    "(state.whole if one else np.zeros(2, int))[0] = 1.5": TypeError,
    # Only a field is checked. Any other array is NumPy's.
    "a = np.zeros(2, int) if one else state.whole; a[0] = 1.5; state.whole = a": ("whole", [1, 0]),
    "a = state.whole.copy(); a[0] = 1.5 * one; state.whole = a": ("whole", [1, 0]),
    "state.octets = (np.array([300, 1]) * one).astype(np.uint8)": ("octets", [44, 1]),
}


def task_of(steps):
    lines = (f"        if action == {n}: {step}" for n, step in enumerate(steps))
    return run_cell(_TASK.format(steps="\n".join(lines)), "Narrow")


@pytest.mark.parametrize("compiled", [True, False])
def test_a_number_is_kept_or_raises(compiled):
    env = batchsim.make(task_of(STEPS), 17, compiled=compiled)
    first_line = _TASK.splitlines().index("{steps}") + 1
    for action, (step, expected) in enumerate(STEPS.items()):
        env.reset(seed=0)
        if isinstance(expected, tuple):
            env.step([action] * 17)
            assert (env.get_attr(expected[0]) == np.array(expected[1])).all(), step
            continue
        field = re.search(r"(state|info)\.\w+", step)[0]
        with pytest.raises(expected, match=rf"{field} holds .* line {first_line + action}\)"):
            env.step([action] * 17)


def test_a_check_that_cannot_fail_leaves_no_code():
    def checks(step):
        env = batchsim.make(task_of([step]))
        env.reset(seed=0)
        return len(env._stepper.runner.program(np.dtype(np.int64)).translation.faults)

    safe = "state.whole = state.small; state.singles[:] = state.octets; state.octets = [1, 255]"
    assert checks(safe) == checks("pass") < checks("state.small = state.whole")
