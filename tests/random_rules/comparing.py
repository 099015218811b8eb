"""Holding a rule of `aliases` to ordinary Python objects: uncompiled, compiled, and vectorised."""

import ast
import itertools
import re
import uuid
from contextlib import suppress
from types import SimpleNamespace
from unittest import mock

import numpy as np
from tasks.cells import run_cell

import batchsim
from batchsim.compiler.backend import machine
from batchsim.compiler.ir import costs, obstacles
from batchsim.compiler.marks import unchecked
from batchsim.engine import stepper
from batchsim.engine.kernel import loops, step
from batchsim.engine.kernel.calling import FAULT, OK, STEP
from batchsim.engine.kernel.lane_access import each_lane, open_block, save
from random_rules.aliases import PRELUDE

WIDTH, CASES = 8, 56
# `step` reports the first, and its vectorised code is made to report the second.
SCALAR, VECTOR = 1234.5, 6789.5
_TASK = f"""
import batchsim
from gymnasium.spaces import Box, Discrete

class Generated(batchsim.Task):
    observation_space, action_space = Box(0, 1, (1,)), Discrete(1)

    class State:
{{fields}}
        bits: int
        count: int
        path: float

    def reset():
        pass

    def observe():
        return 0.0

    def step(state):
        state.path = {SCALAR}
        state.total = rule(state, state.bits, state.count)
        return 0.0, False
"""
_FIELDS = {"u": 1, "v": 1, "w": 1, "grid": 2, "other": 2}  # With their numbers of axes.


class _Shared(Exception):
    """A field shares an array, so by the manual it has a copy, and Python is no reference."""


@unchecked
def _only_step(layout, floats, reset, step, observe):
    """In the place of `step.build`, whose other work would take most of the time to compile."""

    def advance(lane):
        step(lane)
        save(lane)

    def run_lanes(table, call, start, stop, phase):
        block = open_block(layout, table, call, start, phase)
        return FAULT if phase == STEP and each_lane(block, stop - start, advance) else OK

    return run_lanes


@mock.patch.object(step, "build", _only_step)
@mock.patch.object(stepper, "_cross_check", mock.Mock())
def compare(source):
    """What came of a rule: "refused", "scalar", or "vectorised" if it ran both ways.

    With that goes the number of cases that were held to ordinary Python objects. The others are
    held to `compiled=False`. Any difference is an AssertionError.
    """
    namespace = {}
    exec(PRELUDE + source.replace("  # fields", "; require_apart(state)"), namespace)
    inputs = _inputs(source, namespace["SIZE"], namespace["DTYPE"])
    arrays = [name for name in inputs if name in _FIELDS]
    fields = [f"{name} = np.zeros({inputs[name].shape[1:]}, DTYPE)" for name in arrays]
    declared = "\n".join(f"        {line}" for line in [*fields, "total: float"])
    task = run_cell(PRELUDE + source + _TASK.format(fields=declared), "Generated")

    cases, results, in_python = np.arange(CASES), [*arrays, "total"], 0
    (env := batchsim.make(task, CASES, compiled=False)).reset(seed=0)
    wanted = _step(env, inputs, cases)
    for case in cases:
        with suppress(_Shared):
            state = _in_python(namespace, {name: rows[case] for name, rows in inputs.items()})
            in_python += 1
            for name in results:
                message = f"{name} in case {case}, uncompiled"
                np.testing.assert_array_equal(wanted[name][case], getattr(state, name), message)

    lanes, widths = 2 * WIDTH - 1, []  # One vector, and a remainder that runs a lane at a time.
    try:
        with (
            mock.patch.object(costs, "width_for", lambda function: _width(function, widths)),
            mock.patch.object(loops, "vectorised", _marking(loops.vectorised)),
            mock.patch.object(machine, "address_of", uncached(machine.address_of)),
        ):
            env = batchsim.make(task, lanes)
            env.reset(seed=0)
    except TypeError as refusal:
        if not re.search(r"does not compile.*line \d+", str(refusal), re.DOTALL):
            raise
        return "refused", 0
    (width,) = widths
    paths = [VECTOR if width > 1 else SCALAR] * WIDTH + [SCALAR] * (WIDTH - 1)
    for first in range(0, CASES, WIDTH - 1):  # So every case takes both paths.
        chosen = (first + np.arange(lanes)) % CASES
        got = _step(env, inputs, chosen)
        assert got["path"].tolist() == paths
        for name in results:
            message = f"{name} in the cases {chosen}, compiled"
            np.testing.assert_array_equal(got[name], wanted[name][chosen], message)
    return "vectorised" if width > 1 else "scalar", in_python


def shrunk(source, fails):
    """Without every statement that `fails(source)` can do without."""
    for start in reversed(range(len(source.splitlines()))):
        lines = source.splitlines()
        if re.match(r" *k\d+ \+= 1", lines[start]):  # Or a loop would never end.
            continue
        statements = (x for x in ast.walk(ast.parse(source)) if isinstance(x, ast.stmt))
        for end in [x.end_lineno for x in statements if x.lineno == start + 1 and x.col_offset][:1]:
            shorter = "\n".join([*lines[:start], *lines[end:], ""])
            with suppress(SyntaxError):
                ast.parse(shorter)
                source = shorter if fails(shorter) else source
    return source


def _inputs(source, size, dtype):
    rng = np.random.default_rng(0)
    inputs = {"bits": rng.integers(0, 512, CASES), "count": np.arange(CASES) % 5}
    for name, axes in _FIELDS.items():
        values = rng.integers(0, 8, (CASES, *[size] * axes)).astype(dtype)
        inputs |= {name: values} if f"state.{name}" in source else {}
    return inputs


def _in_python(namespace, given):
    def require_apart(state):
        arrays = [value for value in vars(state).values() if isinstance(value, np.ndarray)]
        pairs = itertools.combinations([*arrays, namespace["CONSTANT"]], 2)
        if any(itertools.starmap(np.shares_memory, pairs)):
            raise _Shared

    namespace["require_apart"] = require_apart
    state = SimpleNamespace(**{name: x.copy() if x.ndim else int(x) for name, x in given.items()})
    state.total = namespace["rule"](state, state.bits, state.count)
    return state


def _step(env, inputs, cases):
    for name, rows in inputs.items():
        env.set_attr(name, rows[cases])
    env.step(np.zeros(len(cases), int))
    return {name: np.array(env.get_attr(name)) for name in (*inputs, "total", "path")}


def _width(function, widths):
    """`step` is vectorised wherever it can be, whether or not that pays."""
    if function.name != "advance":
        return 1
    widths.append(1 if any(obstacles.obstacles(function)) else WIDTH)
    return widths[-1]


def uncached(address_of):
    def run(name, key, source, *args, **keywords):
        if name != "kernel":
            return address_of(name, key, source, *args, **keywords)
        return address_of(name, uuid.uuid4().hex, lambda x: source(x)._replace(is_keyed=False))

    return run


def _marking(vectorised):
    def run(function, width):
        (mark,) = {arg for node in function.nodes() for arg in node.args if arg.detail == SCALAR}
        mark.detail = VECTOR
        wide = vectorised(function, width)
        mark.detail = SCALAR
        return wide

    return run
