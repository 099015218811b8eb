"""Tasks as a notebook gives them: compiled from text, with no source file."""

import textwrap

_TEMPLATE = """
import enum, math, random
from math import sin
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete
import batchsim

{top}

class Toy(batchsim.Task):
    observation_space = Box(-100, 100, (2,))
    action_space = {space}

    class State:
        x: float
        count = 0
        flag: bool
        pos = np.zeros(2)
        cell = [0, 0]
        grid = np.zeros((2, 2))

    class Params:
        speed = 1.0

    class Tables:
        prizes = np.arange(3)

{members}

    def reset(state, rng):
{reset}

    def step(state, params, tables, rng, action):
{step}
        return {outcome}

    def observe(state{out}):
{observe}
"""


def run_cell(source, name):
    scope = {"__name__": "__main__"}
    exec(compile(source, "<cell>", "exec"), scope)
    return scope[name]


def toy(
    step="pass",
    observe="return state.x, state.count",
    reset="state.x = rng.uniform(-1, 1)",
    outcome="1, False",
    top="",
    members="",
    space="Discrete(2)",
):
    """A task with these bodies. Its `marked` is how an error names the line that has `# !`."""

    def body(text, depth):
        return textwrap.indent(textwrap.dedent(text), " " * depth)

    source = _TEMPLATE.format(
        top=body(top, 0),
        members=body(members, 4),
        reset=body(reset, 8),
        step=body(step, 8),
        observe=body(observe, 8),
        out=", out" if "out[" in observe else "",
        outcome=outcome,
        space=space,
    )
    task = run_cell(source, "Toy")
    lines = [number for number, line in enumerate(source.splitlines(), 1) if "# !" in line]
    task.marked = f"(<cell>, line {lines[0]})" if lines else None
    return task
