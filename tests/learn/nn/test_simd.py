"""The networks' vector maths against NumPy."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from batchsim.compiler.staging import Floats, Int, Kernel, loop
from batchsim.learn.nn import simd


@Kernel
def maths(x: Floats, count: Int, results: Floats):
    for index in loop(count):
        value, target = x.vectors(64)[index], results.vectors(64) + index
        for row, result in enumerate((simd.tanh(value), simd.exp(value), simd.log(abs(value)))):
            target[row * count] = result


def test_vector_maths_is_as_near_as_it_says():
    x, results = np.linspace(-29, 29, 6400, dtype=np.float32), np.empty((3, 6400), np.float32)
    maths(x, 100, results)
    assert_allclose(results[0], np.tanh(x), atol=1e-4)
    assert_allclose(results[0, abs(x) < 3], np.tanh(x[abs(x) < 3]), atol=2e-6)
    assert_allclose(results[1], np.exp(x), rtol=2e-6)
    assert_allclose(results[2], np.log(abs(x)), atol=1e-6)


@Kernel
def transpose(numbers: Floats, results: Floats):
    for index, side in enumerate((4, 8, 16)):
        rows = [numbers.vectors(side)[row] for row in range(side)]
        for row, vector in enumerate(simd.transposed(rows)):
            (results + 256 * index).vectors(side)[row] = vector


def test_a_square_is_transposed_in_registers_of_any_width():
    numbers, results = np.arange(256, dtype=np.float32), np.empty((3, 256), np.float32)
    transpose(numbers, results)
    for result, side in zip(results, (4, 8, 16), strict=True):
        assert_array_equal(result[: side**2], numbers[: side**2].reshape(side, side).T.ravel())
