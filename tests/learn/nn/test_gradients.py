"""The compiled networks, loss and optimiser against finite differences of a plain version."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from learn.nn.reference import evaluate, finite_differences, problem
from numpy.testing import assert_allclose, assert_array_equal

MIXED = Dict(
    image=Box(0, 3, (2, 2), np.uint8),
    place=Discrete(3, start=-1),
    dice=MultiDiscrete([2, 3]),
    flags=MultiBinary(2),
)
WIDE = Box(0, 500, (), np.int16)
CASES = [
    (Box(-3, 3, (4,)), Discrete(2), (8, 8), 64),
    (Box(-3, 3, (1,)), Discrete(5, start=-2), (), 2),
    (Box(-3, 3, (3,)), MultiDiscrete([3, 1, 4]), (5, 3, 2), 301),
    (Box(-3, 3, (3,)), Box(-2, 2, (1,)), (9,), 600),
    (Box(-3, 3, (7,)), Box(-1, 3, (3,)), (13,), 37),
    (Discrete(6), Discrete(7), (4,), 50, True),
    (MIXED, MultiDiscrete([3, 2]), (5,), 70, True),
    (Box(-3, 3, (2,)), Tuple([Discrete(3), Box(-1, 1, (2,)), MultiBinary(2), WIDE]), (4,), 40),
]
COEFFICIENTS = {"value_coef": 0.7, "entropy_coef": 0.05, "action_noise": 1.5}


@pytest.mark.parametrize("case", CASES, ids=range(len(CASES)))
def test_gradient_and_measures_agree_with_finite_differences(case):
    learner, batch, flat, drawn_log_probs = problem(*case, max_grad_norm=1e9, **COEFFICIENTS)
    weights = learner.arrays()["weights"].astype(float)
    _, measures, log_probs, _ = evaluate(learner, weights, batch, flat)

    assert_allclose(drawn_log_probs, log_probs, atol=1e-4)
    assert_allclose(learner.learn(batch.rollout, 0.0), measures, rtol=1e-4, atol=1e-5)
    gradient = 10 * learner.arrays()["momentum"]  # Adam's first step keeps a tenth of it.
    assert_allclose(gradient, finite_differences(learner, weights, batch, flat), 1e-3, 2e-5)


@pytest.mark.parametrize("case", [CASES[1], CASES[4], CASES[5]], ids=range(3))
def test_steps_are_adams_on_the_clipped_gradient(case):
    learner, batch, flat, _ = problem(*case, epochs=3, max_grad_norm=0.3, **COEFFICIENTS)
    weights = learner.arrays()["weights"].astype(float)
    stds, momentum, variance = learner.policy.actor.head.gaussian.parts, 0, 0
    for step in (1, 2, 3):
        gradient = finite_differences(learner, weights, batch, flat)
        gradient *= min(1, 0.3 / np.linalg.norm(gradient))
        momentum = 0.9 * momentum + 0.1 * gradient
        variance = 0.999 * variance + 0.001 * gradient**2
        weights -= (
            0.003 * momentum / (1 - 0.9**step) / ((variance / (1 - 0.999**step)) ** 0.5 + 1e-5)
        )
        weights[:stds] = np.minimum(weights[:stds], np.log(1.5))

    learner.learn(batch.rollout, 0.003)

    assert_allclose(learner.arrays()["weights"], weights, atol=1e-4)


@pytest.mark.parametrize("action", [Discrete(5), Box(-1, 1, (2,))], ids=str)
def test_any_number_of_threads_gives_the_same_bits(action, monkeypatch):
    monkeypatch.setattr("batchsim.compiler.backend.pool.allowed_threads", lambda: 8)

    def trained(threads):
        options = {"threads": threads, "minibatch_size": 1000, "epochs": 4}
        learner, batch, _, _ = problem(Discrete(9), action, (48, 40), 2100, **options)
        return learner.learn(batch.rollout, 0.01), learner.arrays()

    measures, arrays = trained(1)
    for threads in (2, 3, 8):
        other_measures, other_arrays = trained(threads)
        assert other_measures == measures
        for name, array in arrays.items():
            assert_array_equal(other_arrays[name], array)
