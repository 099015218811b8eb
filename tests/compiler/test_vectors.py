"""Code for several lanes at a time: its branches and loops, its linear algebra, and its width."""

import os

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from random_rules.comparing import CASES, compare, uncached
from random_rules.paths import generate
from tasks.cells import toy

import batchsim
from batchsim.compiler.backend import machine
from batchsim.compiler.ir import costs, obstacles, passes
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.ir.vectorise import vectorised


def each_function(task, work):
    """What `work` gives for the IR of each of the kernel's functions that may be vectorised."""
    stepper, found = batchsim.make(task)._stepper, {}

    def noting(function):
        found[function.name] = work(function)
        return 1

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(costs, "width_for", noting)
        passes.finished(stepper.runner.program(stepper.actions.dtype).translation.entry)
    return found


def wide_step(task):
    def widened(function):
        return None if any(obstacles.obstacles(function)) else vectorised(function, 8)

    return each_function(task, widened)["advance"]


@pytest.mark.parametrize(
    ("task", "in_vectors"),
    [
        ("Acrobot-v1", {"advance", "observe"}),
        ("SimpleSpread-v4", {"advance"}),
        ("ConnectFour-v3", {"advance"}),
        ("MiniGrid-DoorKey-8x8-v0", set()),
    ],
)
def test_vectors_are_chosen_for_arithmetic_and_not_for_moving_items(task, in_vectors):
    widths = each_function(task, costs.width_for)
    assert {name for name in ("advance", "observe") if widths[name] > 1} == in_vectors


def test_arithmetic_after_many_early_returns_runs_in_vectors():
    returns = [f"if state.x > {9 - n}:\n    return {n}, True" for n in range(9)]
    step = "\n".join([*returns, *["state.pos = np.sin(state.pos + state.x)"] * 9])
    assert each_function(toy(step), costs.width_for)["advance"] > 1


def test_an_array_of_two_lengths_whose_product_wraps_is_refused():
    step = "state.x = np.full((2**32 + state.count, 2**32 + state.count), state.x)[1, 1]"
    (env := batchsim.make(toy(step))).reset(seed=0)
    with pytest.raises((MemoryError, ValueError)):
        env.step(np.zeros(env.num_envs, int))


def test_newtons_method_runs_in_vectors():
    step = """
        x = np.full(6, state.x)
        while np.abs(miss := x**3 + x[::-1] + 3 * x - 1).max() > 1e-9:
            x -= np.linalg.solve(np.diag(3 * x**2 + 3) + np.eye(6)[::-1], miss)
        state.x = x[0]
    """
    assert each_function(toy(step), costs.width_for)["advance"] > 1


@pytest.mark.parametrize("seed", range(12))
def test_generated_paths_give_pythons_result(seed):
    assert compare(generate(seed)) == ("vectorised", CASES)


@pytest.mark.slow
def test_many_generated_paths():
    for seed in range(12, 12 + int(os.environ.get("BATCHSIM_FUZZ", "100"))):
        assert compare(generate(seed)) == ("vectorised", CASES), seed


def test_a_counted_loop_over_temporaries_needs_no_more_masks_than_no_loop():
    def selects(size):
        step = f"state.x = (np.arange({size}) * state.x + 1) @ np.full({size}, state.x)"
        return sum(node.op is Op.SELECT for node in wide_step(toy(step)).nodes())

    assert selects(100) == selects(2)


@pytest.mark.parametrize(
    "statement",
    [
        "a[k + 1 :, k:] -= np.outer(a[k + 1 :, k], a[k, k:]) % 5",
        "a[k, count:] += a[count:, k] % 3 + a[k, count:][::-1]",
        "b = a[k:, 0] + 1\n        if bits >> k & 1:\n            b[-1] = 7\n        a[k:, 1] += b",
    ],
)
def test_short_temporaries_whose_length_varies_run_in_vectors(statement):
    source = f"""
SIZE, DTYPE = 5, np.int64

def rule(state, bits, count):
    a = state.grid
    for n in range(count + 2):
        k = n % 5
        {statement}
    return a.sum()
"""
    assert compare(source) == ("vectorised", CASES)


def test_a_lane_that_is_not_on_the_path_does_not_divide_by_zero():
    """The divisor is known not to be zero, so nothing tests it. But other lanes never set it."""
    source = """
SIZE, DTYPE = 3, np.int64

def rule(state, bits, count):
    if count > 1:
        while True:
            divisor, bits = (bits & 3) + 1, bits >> 1
            if bits < 9:
                break
        return (bits + count) // divisor
    return 0
"""
    assert compare(source) == ("vectorised", CASES)


def test_an_array_of_indices_that_all_lanes_share_needs_no_gather():
    step = """
        order, items = np.arange(30)[::-1].copy(), np.arange(30) * state.x
        order[tables.prizes[1]] = 0
        state.x = items[order] @ items
    """
    calls = [node.detail.symbol for node in wide_step(toy(step)).nodes() if node.op is Op.CALL]
    assert not [symbol for symbol in calls if "gather" in symbol]


def algebra(size):
    class Algebra(batchsim.Task):
        observation_space, action_space = Box(0, 1, (1,)), Discrete(1)

        class State:
            a, inverse, root = np.eye(size), np.eye(size), np.eye(size)
            b = np.zeros(size)
            det: float

        def reset():
            pass

        def observe():
            return 0.0

        def step(state):
            state.b = np.linalg.solve(state.a, state.b)
            state.inverse, state.det = np.linalg.inv(state.a), np.linalg.det(state.a)
            state.root = np.linalg.cholesky(state.a @ state.a.T)
            return 0.0, False

    return Algebra


@pytest.mark.parametrize("size", [1, 5, 8, 12, 20])
def test_elimination_agrees_with_numpy_and_in_every_lane(size, monkeypatch):
    """At these sizes all its loops are unrolled, or some, or none."""
    widths = {}

    def width_for(function):
        return widths.setdefault(function.name, 1 if any(obstacles.obstacles(function)) else 8)

    monkeypatch.setattr(costs, "width_for", width_for)
    monkeypatch.setattr(machine, "address_of", uncached(machine.address_of))
    rng, cases = np.random.default_rng(size), np.arange(15) % 8  # A vector, and seven alone.
    a, b = rng.normal(size=(8, size, size))[cases], rng.normal(size=(8, size))[cases]
    (env := batchsim.make(algebra(size), len(cases))).reset(seed=0)
    env.set_attr("a", a)
    env.set_attr("b", b)
    env.step(np.zeros(len(cases), int))
    assert widths["advance"] == (8 if size <= 12 else 1)
    wanted = {
        "b": np.linalg.solve(a, b[..., None])[..., 0],
        "inverse": np.linalg.inv(a),
        "det": np.linalg.det(a),
        "root": np.linalg.cholesky(a @ a.mT),
    }
    for name, items in wanted.items():
        got = np.array(env.get_attr(name))
        np.testing.assert_allclose(got, items, 1e-7, 1e-9, err_msg=name)
        np.testing.assert_array_equal(got[8:], got[:7], name)

    a[3, -1] = 0
    env.set_attr("a", a)
    with pytest.raises(np.linalg.LinAlgError, match="Singular matrix"):
        env.step(np.zeros(len(cases), int))
