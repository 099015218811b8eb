"""Dense layers against NumPy, at sizes that fill the blocks of their products or leave a rest."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from batchsim.compiler.staging import Floats, Int, Kernel, loop
from batchsim.learn.nn import dense
from batchsim.learn.nn.dense import Network
from batchsim.learn.nn.products import OVERRUN
from batchsim.learn.nn.simd import WIDTH, aligned_zeros

SIZES = [(3, 64, 64, 1), (1, 1), (32, 16), (33, 17, 15, 2), (70, 23, 47, 19), (64, 13, 96, 6, 5)]
SIZES += [(21, 1, 2, 3)]


@Kernel
def run(network: Network, units: Floats, deltas: Floats, tiles: Int, room: Floats, sums: Floats):
    units, deltas, stride = units.vectors(WIDTH), deltas.vectors(WIDTH), dense.unit_count(network)
    for tile in loop(0, tiles * stride, stride):
        dense.forward(network, units + tile)
        dense.backward(network, units + tile, deltas + tile)
    dense.add_gradient(network, units, deltas, tiles * stride, room.vectors(WIDTH), sums)


def by_sample(tiles):
    return tiles.transpose(0, 2, 1).reshape(-1, tiles.shape[1]).astype(float)


@pytest.mark.parametrize("tiles", [1, 3])
@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_outputs_and_gradient_are_numpys(sizes, tiles):
    random, layers = np.random.default_rng(0), dense.lay_out(sizes)
    count = dense.weight_count(layers)
    weights = random.normal(0, 0.1, count).astype(np.float32)
    units, deltas = random.normal(size=(2, tiles, sum(sizes), WIDTH)).astype(np.float32)
    values, delta = [by_sample(units[:, : sizes[0]])], by_sample(deltas[:, -sizes[-1] :])
    gradient, room = np.ones(count + OVERRUN, np.float32), aligned_zeros(tiles * WIDTH + 1, WIDTH)

    run(dense.network_of(layers, weights), units, deltas, tiles, room, gradient)

    matrices, expected = dense.matrices(layers, weights), []
    for matrix, biases in matrices:
        outputs = values[-1] @ matrix.T + biases
        values.append(np.tanh(outputs))
    for (matrix, _), inputs in zip(matrices[::-1], values[-2::-1], strict=True):
        expected[:0] = (delta.T @ inputs).ravel(), delta.sum(axis=0)
        delta = delta @ matrix * (1 - inputs**2)
    assert_allclose(by_sample(units[:, -sizes[-1] :]), outputs, atol=1e-5)
    assert_allclose(gradient[:count] - 1, np.concatenate(expected), atol=1e-4)
    assert_array_equal(gradient[count:], 1)
    assert not room[-1].any()
