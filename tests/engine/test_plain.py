"""The shortcuts of uncompiled rules give what the long ways do."""

import itertools
import operator
import sys

import numpy as np
import pytest
from tasks.cells import toy

import batchsim
from batchsim.compiler import precise
from batchsim.compiler.lib.numpy import losses
from batchsim.compiler.lib.random import Generator
from batchsim.engine.kernel.fields.plain import surely_keeps
from batchsim.engine.kernel.plain.draws import PlainGenerator

WHOLE = [0, 1, -1, 127, 128, 256, 2049, 2**24 + 1, -(2**31) - 1, 2**53 + 1, 2**63 - 1]
REAL = [0.0, -0.0, 0.1, -2.5, 7e4, 1e39, 1e308, np.inf, np.nan]


def numbers():
    with np.errstate(over="ignore"):
        floats = [
            kind(x) for kind in (np.float64, np.float32, *precise.PRECISE.values()) for x in REAL
        ]
    return [True, np.True_, 2**64, 10**400, *WHOLE, *map(np.int64, WHOLE), *REAL, *floats]


@pytest.mark.parametrize("dtype", [*map(np.dtype, "?bBiqQefd")], ids=str)
def test_a_number_that_is_surely_kept_passes_the_whole_check(dtype):
    kept = list(filter(surely_keeps(dtype), numbers()))
    assert kept
    for number in kept:
        losses.check(number, dtype, "field")


def outcome(function, *args):
    try:
        with np.errstate(all="ignore"):
            result = function(*args)
    except ArithmeticError as error:
        return type(error)
    return type(result), repr(result)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "lt", "eq"])
def test_a_fields_float_computes_as_it_does_without_shortcuts(name):
    function = getattr(operator, name)
    for own, other in itertools.product(map(precise.PreciseFloat, REAL), numbers()):
        assert outcome(function, own, other) == outcome(precise._operate, function, own, other)
        if not isinstance(other, np.generic):
            assert outcome(function, other, own) == outcome(precise._operate, function, other, own)


def test_a_lanes_step_takes_few_calls():
    task = toy("state.pos += 1", "return state.pos")
    env, calls = batchsim.make(task, 200, compiled=False), []
    env.reset(seed=0)
    sys.setprofile(lambda frame, event, _: calls.append(1) if event == "call" else None)
    try:
        env.step(np.zeros(200, int))
    finally:
        sys.setprofile(None)
    assert len(calls) < 50 * 200


DRAWS = {
    "random": [()],
    "standard_normal": [()],
    "uniform": [(), (-1, 1), (0.25, 2**60 + 1), (1, 1), (2, 1), (0, np.inf), (np.zeros(2), 1)],
    "normal": [(), (3, 2), (-0.5, 1e-3), (0, 0), (0, -1), (np.nan, 1)],
    "integers": [(1,), (6,), (-(2**31), 2**31 - 1), (2**40,), (3, 3), (0,), (np.int8(5),)],
}


@pytest.mark.parametrize("method", DRAWS)
def test_quick_draws_are_the_usual_ones(method):
    def drawn(rng, args, size):
        try:
            result = getattr(rng, method)(*args, size=size)
        except (ValueError, OverflowError, TypeError) as error:
            return repr(error)
        return (
            type(result),
            np.shape(result),
            np.asarray(result).dtype,
            np.asarray(result).tobytes(),
        )

    words = np.random.default_rng(0).integers(2**64, size=4, dtype=np.uint64) | np.uint64(1)
    quick, usual = PlainGenerator(words.copy()), Generator(words.copy())
    for args, size in itertools.product(DRAWS[method], [None, 2, (40, 2), (), 0, -1, [2], 2.0]):
        assert drawn(quick, args, size) == drawn(usual, args, size), (args, size)
        assert quick.words.tolist() == usual.words.tolist()
