"""Running short pieces of Python inside a rule, compiled and not, on inputs that vary by lane."""

import textwrap

import numpy as np
from tasks.cells import run_cell

import batchsim

INPUTS = 6
_TEMPLATE = """
import bisect, cmath, copy, enum, functools, heapq, itertools, math, operator
from collections import Counter, defaultdict, deque, namedtuple
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
import numba
import numpy as np
from gymnasium.spaces import Box, Discrete
import batchsim

{top}

def record(out, at, value, has_types):
    if isinstance(value, (tuple, list)):
        for item in value:
            at = record(out, at, item, has_types)
        out[at] = len(value)
        return at + 1
    array = np.asarray(-99 if value is None else value)
    if array.dtype.kind == "c":
        return record(out, at, (array.real, array.imag, -98), has_types)
    if not array.ndim:  # The same as below, but far quicker to compile.
        out[at], out[at + 1] = array.dtype.num * has_types, array[()]
        return at + 2
    head = np.array([array.dtype.num * has_types, *array.shape])
    both = np.concatenate((head, array), None)
    out[at : at + len(both)] = both
    return at + len(both)

{functions}

class Snippets(batchsim.Task):
    observation_space, action_space = Box(0, 1, (1,)), Discrete({count})
    numpy_streams = True

    class State:
        reals = np.zeros(40)
        whole = np.zeros(40, int)
        pos = np.zeros(2)
        old = np.zeros(2)
        total: float

    class Info:
        out = np.zeros(400)

    def reset(state, rng):
        state.reals, state.whole = rng.uniform(-2, 2, 40), rng.integers(0, 4, 40)

    def observe():
        return 0.0

    def step(state, action, info, rng):
        r, w = state.reals, state.whole
        given = float(r[0]), float(r[1]), int(w[0]), int(w[1]), r[2:5], r[5:8], r[8:17], w[2:7]
{calls}
        return 0.0, False
"""
_FUNCTION = """
def snippet_{index}(state, rng, x, y, i, j, u, v, m, k):
    m, g = m.reshape(3, 3), state.whole[7:37].reshape(5, 6)
{body}
"""


def task_of(snippets, top=""):
    """A snippet is an expression, or statements that end with `return`. It may use the floats x
    and y, the integers i and j (0 to 3), the vectors u and v, the 3×3 matrix m, five integers k,
    the 5×6 integers g, `state` and `rng`."""
    functions, calls = [], []
    for index, snippet in enumerate(snippets):
        is_expression = "return" not in snippet
        body = f"return {snippet}" if is_expression else textwrap.dedent(snippet).strip()
        functions.append(_FUNCTION.format(index=index, body=textwrap.indent(body, "    ")))
        call = f"record(info.out, 0, snippet_{index}(state, rng, *given), {is_expression})"
        calls.append(f"        if action == {index}:\n            {call}")
    parts = {"functions": "".join(functions), "calls": "\n".join(calls), "count": len(snippets)}
    return run_cell(_TEMPLATE.format(top=textwrap.dedent(top), **parts), "Snippets")


def assert_agree(snippets, top="", inputs=INPUTS):
    """Values and shapes agree; for an expression, so do dtypes. Or both raise the same class."""
    task = task_of(snippets, top)
    compiled, plain = (batchsim.make(task, compiled=flag) for flag in (True, False))
    assert compiled.compiled
    for index, snippet in enumerate(snippets):
        outcomes = [_outcome(plain, index, seed) for seed in range(inputs)]
        assert "raises" in snippet or any(isinstance(each, np.ndarray) for each in outcomes), (
            f"{snippet} only raises {outcomes[0]!r}"
        )
        for seed, expected in enumerate(outcomes):
            got = _outcome(compiled, index, seed)
            if isinstance(expected, Exception) or isinstance(got, Exception):
                assert type(got) is type(expected), (
                    f"{snippet}: {got!r:.200}, not {expected!r:.200}"
                )
            else:
                np.testing.assert_allclose(got, expected, 1e-6, 1e-9, err_msg=snippet)


def _outcome(env, action, seed):
    env.reset(seed=seed)
    try:
        with np.errstate(all="ignore"):
            return env.step([action])[4]["out"][0]
    except Exception as error:
        return error
