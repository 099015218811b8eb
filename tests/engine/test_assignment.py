"""Assigning to a field means the same whether the rule is compiled or not."""

import re

import numpy as np
import pytest
from tasks.cells import toy

import batchsim

FIELDS = ("x", "count", "flag", "pos", "cell", "grid")


def outcome(step, compiled):
    env = batchsim.make(toy(step, reset="state.pos = (1.5, 2.5)"), compiled=compiled)
    try:
        env.reset(seed=0)
        env.step([1])
    except (TypeError, ValueError, OverflowError) as error:
        return error
    return {name: env.get_attr(name)[0].tolist() for name in FIELDS}


@pytest.mark.parametrize(
    ("step", "name", "expected"),
    [
        ("state.x = np.array(action) * np.ones(())", "x", 1.0),
        ("state.count = state.flag = action", "count", 1),
        ("state.flag = 1.0 * action", "flag", True),
        ("state.cell = range(action, action + 2)", "cell", [1, 2]),
        ("state.pos = state.pos[::-1]", "pos", [2.5, 1.5]),
        ("state.pos = np.arange(action + 1)", "pos", [0.0, 1.0]),
        ("a = np.zeros(2); state.pos = a; a[0] = action", "pos", [1.0, 0.0]),
        ("a = np.zeros(2, int); state.pos = a; a[0] = action", "pos", [0.0, 0.0]),
        ("state.grid = [state.pos, (action, 0)]; state.pos[0] = 9", "grid", [[1.5, 2.5], [1, 0]]),
    ],
)
def test_what_is_taken(step, name, expected):
    got = outcome(step, True)
    assert got == outcome(step, False)
    assert got[name] == expected


@pytest.mark.parametrize(
    ("step", "kind", "words"),
    [
        ("state.x = state.pos", TypeError, "state.x holds one number"),
        ("state.x = None", TypeError, "state.x holds one number"),
        ("state.x = 'a'", TypeError, "state.x holds one number"),
        ("state.x = action * 1j", TypeError, "state.x holds real numbers"),
        ("state.pos = state.pos * 1j", TypeError, "state.pos holds real numbers"),
        ("state.pos = [1j, action]", TypeError, "state.pos holds real numbers"),
        ("state.pos = action", TypeError, "must keep its shape"),
        ("state.pos = {0: 1, 1: action}", TypeError, "must keep its shape"),
        ("state.pos = np.zeros(action + 2)", TypeError, "must keep its shape"),
        ("state.pos = state.grid", TypeError, "must keep its shape"),
        ("state.count = 1.0", TypeError, "state.count holds integers"),
        ("state.count = np.array(state.x)", TypeError, "state.count holds integers"),
        ("state.cell = [action, 0.5]", TypeError, "state.cell holds integers"),
        ("state.count = np.array(np.uint64(action) << 63)", OverflowError, ""),
    ],
)
def test_what_is_not(step, kind, words):
    for compiled in (True, False):
        error = outcome(step, compiled)
        assert isinstance(error, kind)
        assert re.search(rf"{words}.*line \d+", str(error))


def test_two_fields_never_share_an_array():
    step = "a = np.zeros((2, 2)); state.grid = a; state.pos = a[0]; a[0] = action"
    for compiled in (True, False):
        got = outcome(step, compiled)
        np.testing.assert_array_equal([got["grid"][0], got["pos"]], [[1, 1], [0, 0]])


@pytest.mark.parametrize(("copier", "shared"), [("copy", 1), ("deepcopy", 0)])
def test_an_uncompiled_rule_can_try_a_move_on_a_copy_of_its_state(copier, shared):
    step = f"trial = copy.{copier}(state)\ntrial.count += 5\ntrial.pos += 1"
    task = toy(
        step, "return state.count, state.pos[0]", top="import copy", outcome="trial.count, 0"
    )
    env = batchsim.make(task, 1, compiled=False)
    env.reset(seed=0)
    observations, rewards, *_ = env.step([0])
    assert observations.tolist() == [[0, shared]]
    assert rewards.tolist() == [5]
