"""What runs several lanes at a time, from the machine code."""

import platform
import re

import pytest
from stepping import CLASSIC
from tasks.cells import toy

import batchsim
from batchsim.compiler.backend import machine

_PACKED = (
    r"\bf(mul|add|mla)\s+v\d+\.2d"
    if platform.machine() in ("arm64", "aarch64")
    else r"(mul|add)pd\b"
)


def step_code(env):
    """(LLVM's text, the assembly) of the loop that calls the task's `step`."""
    stepper = env._stepper
    source = stepper.runner.program(stepper.actions.dtype).translation.source("entry")
    body = re.search(r"advance\.loop:.*?\.Lfunc_end", machine.assembly(source, "entry"), re.S)
    return str(machine.optimised(source, "entry")), body[0]


@pytest.mark.parametrize(
    "task", [CLASSIC[0], *(pytest.param(t, marks=pytest.mark.slow) for t in CLASSIC[1:])]
)
def test_the_built_in_tasks_run_in_vectors(task):
    env = batchsim.make(task)
    text, assembly = step_code(env)
    assert re.search(r"fmul <(8|16) x double>", text)
    assert len(re.findall(_PACKED, assembly)) >= 8
    assert env.slow_lines() == []


def test_small_arrays_run_in_vectors_and_allocate_nothing():
    step = """
        pull = np.linalg.solve(np.eye(2) * 2 + state.grid, np.tanh(state.pos[::-1]))
        state.pos = np.r_[np.exp(-pull[0]), np.arctan2(*pull)] + np.log(1 + state.pos**2)
    """
    text, assembly = step_code(batchsim.make(toy(step)))
    assert len(re.findall(_PACKED, assembly)) >= 8
    assert "@allocate" not in text
