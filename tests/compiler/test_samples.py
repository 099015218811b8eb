"""Tasks written as a NumPy user would write them: compiled, they do what Python does."""

from pathlib import Path

import numpy as np
import pytest
from stepping import arrays_in, random_actions

import batchsim

SAMPLES = sorted((Path(__file__).parent / "samples").glob("*.py"))
QUICK = ("double_cart_pole", "minesweeper")
LANES = 19  # Whole vectors, and a remainder.
STEPS = 90


def each_sample():
    return [
        pytest.param(
            f"{path}:{path.stem.title().replace('_', '')}",
            id=path.stem,
            marks=() if path.stem in QUICK else pytest.mark.slow,
        )
        for path in SAMPLES
    ]


def assert_same(compiled, plain, step):
    """Floats may differ by rounding, since sums and library functions do."""
    compiled, plain = arrays_in(compiled), arrays_in(plain)
    assert compiled.keys() == plain.keys()
    for where, expected in plain.items():
        tolerance = {"float32": 1e-5, "float64": 1e-8}.get(expected.dtype.name, 0)
        np.testing.assert_allclose(
            compiled[where],
            expected,
            tolerance,
            tolerance,
            False,
            f"{where} at {step}",
            strict=True,
        )


@pytest.mark.parametrize("task", each_sample())
def test_compiled_rules_equal_python(task):
    compiled, plain = (batchsim.make(task, LANES, compiled=flag) for flag in (True, False))
    assert_same(compiled.reset(seed=3), plain.reset(seed=3), "the reset")
    for step, actions in enumerate(random_actions(plain, STEPS)):
        # Each step starts from one state, so that unstable dynamics do not amplify rounding.
        compiled.restore(plain.snapshot())
        assert_same(compiled.step(actions), plain.step(actions), f"step {step}")
        assert_same(compiled.snapshot().arrays, plain.snapshot().arrays, f"step {step}")
