"""Advantages, against cases worked by hand and against their definition."""

import numpy as np
import pytest
from learn.toys import clocks, zeros

import batchsim


@pytest.mark.parametrize("rows_after", [0, 2])
@pytest.mark.parametrize(
    ("terminated", "truncated", "expected"), [(0, 1, 8), (1, 0, -1), (1, 1, -1)]
)
def test_a_time_limit_is_no_failure(terminated, truncated, expected, rows_after):
    def column(first, later):
        return [[first]] + [[later]] * rows_after

    flags = column(terminated, 0), column(truncated, 0)
    advantages, returns = batchsim.gae(column(1, 1), column(2, 100), column(10, 100), *flags, 0.9)
    assert (advantages[0, 0], returns[0, 0]) == pytest.approx((expected, expected + 2))


@pytest.mark.parametrize("seed", range(10))
def test_equals_the_discounted_sum_of_errors(seed):
    random = np.random.default_rng(seed)
    shape, (gamma, lam) = random.integers(1, 20, 2), random.random(2)
    rewards, values, next_values = random.normal(size=(3, *shape))
    terminated, truncated = random.random((2, *shape)) < 0.15
    errors = rewards + gamma * next_values * ~terminated - values
    expected = np.zeros(shape)
    for row, lane in np.ndindex(*shape):
        for later in range(row, shape[0]):
            expected[row, lane] += (gamma * lam) ** (later - row) * errors[later, lane]
            if terminated[later, lane] or truncated[later, lane]:
                break
    found = batchsim.gae(rewards, values, next_values, terminated, truncated, gamma, lam)
    np.testing.assert_allclose(found, (expected, expected + values), atol=1e-12)


@pytest.mark.parametrize("junk", [1e9, np.nan])
def test_junk_in_reset_rows_changes_nothing(junk):
    rollout = batchsim.collect(clocks("batchsim", [3]), zeros, 8)
    values, next_values = np.random.default_rng(0).normal(size=(2, 8, 1))
    clean = rollout.gae(values, next_values)
    for array in (values, next_values, rollout.rewards):
        array[~rollout.valid] = junk
    np.testing.assert_array_equal(rollout.gae(values, next_values), clean)
    assert not clean[0][~rollout.valid].any()


def test_bad_arguments_are_refused():
    good = [np.zeros((3, 2))] * 5
    with pytest.raises(ValueError, match="next_values"):
        batchsim.gae(*good[:2], np.zeros(2), *good[3:])
    with pytest.raises(ValueError, match="gamma"):
        batchsim.gae(*good, gamma=1.5)
    with pytest.raises(TypeError, match="values"):
        batchsim.gae(good[0], None, *good[2:])
