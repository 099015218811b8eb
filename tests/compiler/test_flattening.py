"""A chain of tests is worked out whole. The way not taken must neither act nor fail."""

import random
from unittest import mock

import numpy as np
import pytest
from tasks.cells import toy

import batchsim
from batchsim.compiler.ir import flattening
from batchsim.engine.kernel import loops

LANES = 7  # Too few for a vector.
FIELDS = ("x", "count", "flag", "pos", "cell", "grid")


def play(task, compiled, steps=40):
    """All that the lanes held after each step, and last the class of what was raised."""
    env, seen = batchsim.make(task, LANES, compiled=compiled), []
    env.reset(seed=0)
    for actions in np.random.default_rng(0).integers(4, size=(steps, LANES)):
        try:
            env.step(actions)
        except (IndexError, ArithmeticError, AssertionError, AttributeError) as error:
            return [*seen, type(error)]
        seen.append([np.array(env.get_attr(name)).tolist() for name in FIELDS])
    return seen


def branches_before_and_after(task):
    counts = []

    def count(function):
        return sum(len(block.targets) == 2 for block in function.blocks())

    def flatten(function):
        before = count(function)
        flattening.flatten(function)
        counts.extend([before, count(function)] * (function.name == "advance"))

    with mock.patch.object(loops, "flatten", flatten):
        batchsim.make(task).slow_lines()
    return counts[-2:]


@pytest.mark.parametrize(
    "step",
    [
        "if action < 2 and state.pos[action] < 3: state.pos[action] += 1",
        "if action >= 3 or tables.prizes[action] == 1: state.count += 1",
        "far = action << 45\nif far < 2 and state.cell[far] >= 0: state.count += 1",
        "big = 2**61 * action\nif action < 2 and big + big > 0: state.count += 1",
        "if action > 1 and state.x > 0: state.flag = not state.flag\nelse: state.cell[1] += action",
        "if action > 1: state.x += 1\nelif state.x > 3: state.pos[0] -= state.x",
        "a = [n for n in range(action)]\nif a and a[0] == 0: state.count += 1",
    ],
)
def test_the_way_not_taken_does_nothing(step):
    task = toy(step, space="Discrete(4)")
    before, after = branches_before_and_after(task)
    assert after < before
    assert play(task, True) == (wanted := play(task, False))
    assert len(wanted) == 40


@pytest.mark.parametrize(
    ("step", "raised"),
    [
        ("if action < 1 or tables.prizes[action]: state.x = 1", IndexError),
        ("if action > 1 and state.pos[action]: state.x = 1", IndexError),
        ("if action < 2 and 6 // int(action): state.count = 1", ZeroDivisionError),
    ],
)
def test_the_way_taken_still_raises(step, raised):
    assert play(toy(step, space="Discrete(4)"), True) == [raised]


def test_a_division_waits_for_its_test():
    task = toy("if action and 6 // action > 7 % action: state.count += 1", space="Discrete(4)")
    assert play(task, True) == play(task, False)


def test_a_chain_of_tests_is_one_branch():
    step = """
        if state.flag and state.cell[0] > action and state.x > 0:
            state.x = math.erf(state.x)
    """
    before, after = branches_before_and_after(toy(step))
    assert before - after >= 2


_TESTS = [
    *("action > 1", "action == 1", "state.flag", "state.x > 0", "state.count % 2", "n > action"),
    *("(action < 2 and state.cell[action] % 2)", "(action > 2 or tables.prizes[action])"),
    "(kept and kept[-1] > 1)",
]
_STATEMENTS = [
    *("state.count += 1", "state.x = -state.x", "state.flag = not state.flag", "n += action"),
    *("state.cell[0] += n", "state.cell[1] = state.cell[0] % 5", "state.pos[action % 2] += n"),
    *("n = max(0, n - 1)", "kept.append(n)", "state.grid[0, 1] += state.count", "continue"),
]


def random_block(rng, depth):
    lines = []
    for _ in range(rng.randint(1, 2)):
        if not depth or rng.random() < 0.3:
            lines.append(rng.choice(_STATEMENTS))
            continue
        for word in rng.choice([["if"], ["if", "else"], ["if", "elif"], ["if", "elif", "else"]]):
            test = rng.choice([" and ", " or ", " and not "]).join(
                rng.sample(_TESTS, rng.randint(1, 3))
            )
            lines.append("else:" if word == "else" else f"{word} {test}:")
            lines += [f"    {line}" for line in random_block(rng, depth - 1)]
    return lines


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("is_eager", [False, True])
def test_random_branches_match_python(monkeypatch, seed, is_eager):
    if is_eager:  # Every branch that can go does.
        monkeypatch.setattr(flattening, "_WRONG_GUESS", 10**6)
    body = [f"    {line}" for line in random_block(random.Random(2 * seed + is_eager), 3)]
    lines = [
        "n, kept = 1, []",
        "for _ in range(action + 1):",
        *body,
        "state.count += n + len(kept)",
    ]
    task = toy("\n".join(lines), space="Discrete(4)")
    assert play(task, True) == play(task, False)


def test_a_branch_on_a_parameter_stays():
    before, after = branches_before_and_after(toy("if params.speed > 2 and action: state.x += 1"))
    assert after == before
