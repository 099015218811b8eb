"""The compiler without the engine: plain functions of arrays, and the marks on them."""

from pathlib import Path

import numpy as np
import pytest
from tasks.cells import run_cell

import batchsim
from batchsim.compiler.functions import compiled


def running_peak(values, out, scale, is_negated):
    kept = []
    for index in range(len(values)):
        if not kept or values[index, 0] > kept[-1]:
            kept.append(values[index, 0])
        out[index] = (-scale if is_negated else scale) * kept[-1] + len(kept)


@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_a_function_gives_pythons_result_for_each_set_of_types(dtype):
    function, rng = compiled(running_peak), np.random.default_rng(0)
    for length, scale, is_negated in [(0, 2, True), (50, 2, True), (9000, np.float32(0.5), False)]:
        values = np.cumsum(rng.normal(1, 3, (length, 2)), 0).astype(dtype)
        got, expected = np.zeros((2, length))
        function(values, got, scale, is_negated)
        running_peak(values, expected, scale, is_negated)
        np.testing.assert_array_equal(got, expected)


def test_an_index_out_of_range_raises_with_its_line():
    with pytest.raises(IndexError, match="index 2 is out of bounds") as caught:
        compiled(running_peak)(np.ones((3, 1)), np.zeros(2), 1, True)
    assert "test_functions.py, line" in caught.value.__notes__[0]


def test_an_array_with_gaps_is_refused():
    with pytest.raises(TypeError, match="contiguous"):
        compiled(running_peak)(np.ones((3, 2))[:, :1], np.zeros(3), 1, True)


@pytest.mark.parametrize("folder", ["engine/kernel", "trading", "tasks"])
def test_where_a_file_lies_does_not_turn_checks_off(folder):
    source = "def pick(values, index): values[0] = values[index]"
    scope = {}
    path = str(Path(batchsim.__file__).parent / folder / "moved.py")
    exec(compile(source, path, "exec"), scope)
    function, values = compiled(scope["pick"]), np.arange(3.0)
    function(values, -1)
    assert values[0] == 2
    with pytest.raises(IndexError):
        function(values, 3)


def test_a_mark_covers_the_functions_inside_and_no_others():
    source = """
from batchsim.compiler.marks import unchecked

def checked(values, index):
    return values[index]

@unchecked
def marked(values, index):
    def inner():
        return values[1:2][index]
    values[0] = inner() + checked(values, -index)
"""
    function, values = compiled(run_cell(source, "marked")), np.array([0.0, 1.0, 10.0, 100.0])
    function(values, 1)  # One past the end of the view, and still within the array.
    assert values[0] == 110
    with pytest.raises(IndexError):
        compiled(run_cell(source.replace("-index", "4 * index"), "marked"))(values, 1)
