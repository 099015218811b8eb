"""Each cause of slow code is told once, with its lines, its cost and what to write instead."""

import re

import pytest
from tasks.cells import toy

import batchsim

TOP = "def down(n):\n    return down(n - 1) + 1 if n > 0 else 0"
ARITHMETIC = "for _ in range(20): state.x = np.sin(state.x) * 0.9 + np.exp(-state.x * state.x)"


def told(step, **more):
    return batchsim.make(toy(step, top=TOP, **more)).slow_lines()


@pytest.mark.parametrize(
    ("line", "cause", "instead"),
    [
        ("state.x = np.arange(state.count + 5).sum()", "array whose length varies", "np.where"),
        ("state.x = [n for n in range(9) if n > state.x][action]", "makes a list", "fixed size"),
        ("state.x = (np.arange(500) * state.x)[state.count]", "array of 500 items", "in a loop"),
        ("state.x = (np.arange(2000) * state.x).sum()", "array of 2,000 items", "in a loop"),
        ("state.x = math.erf(state.x)", "C library's erf", "exp(y * log(x))"),
        ("state.x = np.linalg.svd(state.grid)[1][0]", "LAPACK", "np.linalg.solve"),
        ("state.count = down(state.count)", "recursive", "a loop"),
        ("state.count = np.sin(np.arange(40) * state.x).argsort()[3]", "sorts", "argmin"),
        ("state.x = (np.arange(99) * state.x)[: state.count].sum()", "length varies", "np.where"),
        ("state.count = len(f'{state.count}')", "string", "fixed size"),
    ],
)
def test_a_cause_is_named_with_its_cost_and_remedy(line, cause, instead):
    if cause == "LAPACK":
        pytest.importorskip("scipy")
    task = toy(f"{ARITHMETIC}\n{line}  # !", top=TOP)
    (message,) = batchsim.make(task).slow_lines()
    said, advice = message.split("Instead, ")
    assert task.marked.strip("()").rpartition(", ")[2] in said
    assert cause in said
    assert instead in advice
    assert re.search(r"roughly \d+ times|about \d+ ns", said)


def test_a_cause_is_told_once_for_all_its_lines():
    varying = "state.x += np.arange(state.count + {}).sum()"
    lines = [varying.format(1), "state.x = math.erf(state.x)", varying.format(2)]
    lines += ["state.x = math.lgamma(state.x)", varying.format(3)]
    messages = told("\n".join(lines))
    arrays, calls = ([int(n) for n in re.findall(r"line (\d+)", each)] for each in messages)
    assert [n - arrays[0] for n in arrays + calls] == [0, 2, 4, 1, 3]
    assert "erf or lgamma" in messages[1]


def test_many_lines_are_counted():
    (message,) = told("\n".join(f"state.x += np.arange(state.count + {n})[-1]" for n in range(12)))
    assert len(re.findall(r"line \d+", message)) == 8
    assert "and 4 more" in message


def test_a_rule_that_vectors_would_not_help_is_not_sent_to_be_rewritten():
    step = "state.count = [n for n in range(3) if n > action][state.cell[state.count]]"
    (message,) = told(step)
    assert "costs little" in message
