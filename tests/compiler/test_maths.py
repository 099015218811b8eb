"""The functions that vectorise, against the C library's."""

import functools
import math

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from processes import run_python
from snippets import assert_agree

import batchsim

FUNCTIONS = (np.sin, np.cos, np.tan, np.exp, np.log, np.tanh, np.arctan, np.arcsin, np.arccos)
FUNCTIONS += (np.expm1, np.log1p, np.log2)
PAIRED = (np.arctan2, np.hypot, np.fmod, np.remainder, np.floor_divide)
SPECIAL = [0.0, -0.0, 1.0, -1.0, 1e-30, -1e-12, 5e-324, 1e-310, 1e30, -1e300, 709.7, -745.0, 710.0]
SPECIAL += [math.inf, -math.inf, math.nan]


@functools.cache
def task_of(dtype):
    class Evaluate(batchsim.Task):
        observation_space, action_space = Box(0, 1, (1,)), Discrete(1)
        State = type("State", (), {"x": dtype(0), "y": dtype(0)})
        Info = type("Info", (), {"results": np.zeros(len(FUNCTIONS + PAIRED), dtype)})

        def reset():
            pass

        def step(state, info):
            info.results = [f(state.x) for f in FUNCTIONS] + [f(state.x, state.y) for f in PAIRED]
            return 0.0, False

        def observe():
            return 0.0

    return Evaluate


def evaluated(x, y):
    env = batchsim.make(task_of(x.dtype.type), len(x))
    env.reset()
    for name, values in (("state.x", x), ("state.y", y)):  # set_attr takes no NaN.
        env._stepper.storage.arrays[name][:] = values
    return env.step(np.zeros(len(x), int))[4]["results"].T


def arguments(dtype):
    rng = np.random.default_rng(0)
    spread = [rng.uniform(-scale, scale, 500) for scale in np.geomspace(1e-3, 1e15, 37)]
    edges = np.arange(-400, 400) * math.pi / 4
    x = np.concatenate([*spread, edges, np.nextafter(edges, 0)])
    pairs = np.reshape(np.meshgrid(SPECIAL, SPECIAL), (2, -1))
    with np.errstate(over="ignore"):
        return np.hstack([[x, rng.permutation(x)], pairs]).astype(dtype)


def check_against_the_library(dtype):
    x, y = arguments(dtype)
    with np.errstate(all="ignore"):
        wide = x.astype(float), y.astype(float)
        expected = [f(wide[0]).astype(dtype) for f in FUNCTIONS] + [f(x, y) for f in PAIRED]
    unit = np.finfo(dtype).eps
    for function, got, wanted in zip(FUNCTIONS + PAIRED, evaluated(x, y), expected, strict=True):
        # Near a zero of the sine, the error is that of the angle's reduction.
        floor = unit if function in (np.sin, np.cos) else np.finfo(dtype).smallest_subnormal
        keep = (np.abs(x) < 100) & (np.abs(np.sin(2 * np.clip(wide[0], -100, 100))) > 1e-9)
        keep = keep if function is np.tan else ...
        np.testing.assert_allclose(got[keep], wanted[keep], 4 * unit, floor, err_msg=str(function))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_results_are_the_c_librarys_within_rounding(dtype):
    check_against_the_library(dtype)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_vector_loop_and_its_remainder_agree_to_the_bit(dtype):
    x, y = np.random.default_rng(0).uniform(-0.9, 9, (2, 64)).astype(dtype)
    singly = np.hstack([evaluated(a, b) for a, b in zip(x[:, None], y[:, None], strict=True)])
    np.testing.assert_array_equal(evaluated(x, y), singly, strict=True)


@pytest.mark.slow
def test_a_processor_without_fused_multiply_add_calls_no_library_for_it():
    code = """
        import numpy as np, batchsim
        from batchsim.compiler.backend import machine
        from compiler.test_maths import check_against_the_library
        check_against_the_library(np.float64), check_against_the_library(np.float32)
        program = batchsim.make("Pendulum-v1")._stepper.runner.program(np.dtype("f4"))
        print("fma" in machine.assembly(program.translation.source("kernel.0"), "kernel.0"))
    """
    assert run_python(code, NUMBA_CPU_NAME="generic") == "False"


def test_sums_and_remainders_of_floats_are_exact():
    assert_agree(
        [
            "math.fsum([1e16, x, -1e16]), math.fsum(u[:i]), math.fsum(a for a in k), math.fsum(())",
            "(math.fsum([1e16, 1.0, x * 1e-16]) - 1e16, math.fsum([1e16, 1.0, i * 0.0]) - 1e16)",
            "math.fsum(np.concatenate((m.ravel() * 1e20, u, m.ravel() * -1e20)))",
            "math.fsum([x, math.inf, y * math.inf]), math.fsum([x, math.nan])",
            "math.fsum([1e308, 1e308 * (i % 2), -1e308])",
            "math.modf(x * math.inf), math.modf(x * 3), math.modf(i), math.modf(x * math.nan)",
            "math.remainder(x * 1e18, y), math.remainder(2 * i - 3, 2)",
            "math.remainder(x, i), math.remainder(x, math.inf), math.remainder(x * math.nan, 0)",
            "math.remainder(math.inf if i % 2 else x, y)",
        ]
    )


def test_an_integer_result_that_fits_does_not_wrap_on_the_way():
    assert_agree(
        [
            "pow(3 + i, 100, 10**12 + 39) % 1000, pow(-7 - i, 99 + j, 2**63 - 25) % 1000",
            "pow(2**62 + i, 3, 1000), pow(3 + i, 77, -(10**15)) % 999, pow(i, j, 1), pow(i, 0, -5)",
            "pow(3 + i, -1 - j, 2**61 - 1) % 1000, pow(i, -1, 1)",
            "pow(i, -1, 6)",
            "pow(2, 3, i)",
            "math.comb(66 - i, 33) % 1000, math.lcm(2**40 * (i + 1), -(2**41)) % 1000",
        ]
    )
