"""Generated rules, run both ways: compiled code gives Python's result, or refuses a line."""

import re

import numpy as np
import pytest
from random_rules import FIELDS, LANES, generate
from rule_templates import FAMILIES

import batchsim

SEEDS_IN_A_TEST = 5
RAISED = (IndexError, ValueError, AssertionError)


def outcome(env, inputs, lanes):
    """Every result of one step from these lanes' inputs; or the class of what it raises."""
    env.reset(seed=0)
    for name, values in inputs.items():
        env.set_attr(name, values[lanes])
    try:
        _, reward, _, _, info = env.step(np.zeros(len(lanes), int))
    except TypeError as error:  # NumPy would drop a fraction in silence.
        if not re.search(r"holds integers, and cannot take .*, line \d+", str(error)):
            raise
        return TypeError
    except RAISED as error:
        return next(kind for kind in RAISED if isinstance(error, kind))
    state = {f"state.{name}": np.array(env.get_attr(name)) for name in FIELDS}
    return {"reward": reward, **info, **state}


def compiles_to_the_same(folder, family, seed):
    """False if the rule is refused as it should be. Any difference fails the test."""
    source, inputs = generate(family, seed)
    path = folder / f"{family}_{seed}.py"
    path.write_text(source, encoding="utf-8")
    task, step = f"{path}:Generated", source[source.index("    def step") :]
    label = f"python tests/random_rules.py {family} {seed}\n{step}"

    alone = batchsim.make(task, 1, compiled=False)
    raised = {lane: outcome(alone, inputs, [lane]) for lane in range(LANES)}
    sound = [lane for lane, result in raised.items() if isinstance(result, dict)]
    lanes = np.resize(sound, LANES + 3)  # Whole vectors, and a remainder.
    try:
        compiled = batchsim.make(task, len(lanes))
        compiled.reset(seed=0)
    except TypeError as refusal:
        if not re.search(rf"{path.name}, line \d+", str(refusal)):
            pytest.fail(f"the refusal names no line: {refusal}\n{label}")
        return False

    if (actual := outcome(compiled, inputs, lanes)) is TypeError:
        return False
    assert isinstance(actual, dict), f"only compiled code raises {actual.__name__}: {label}"
    for name, values in actual.items():
        expected = np.concatenate([raised[lane][name] for lane in lanes])
        np.testing.assert_allclose(values, expected, 1e-5, 1e-5, err_msg=f"{name} of {label}")
    for lane in raised.keys() - sound:
        among_others = lanes.copy()
        among_others[lane] = lane
        got = outcome(compiled, inputs, among_others)
        assert got in (raised[lane], TypeError), f"lane {lane} of {label}"
    return True


@pytest.mark.parametrize("family", FAMILIES)
def test_a_rule_of_each_family(tmp_path, family):
    compiles_to_the_same(tmp_path, family, 0)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(1, 16, SEEDS_IN_A_TEST))
@pytest.mark.parametrize("family", FAMILIES)
def test_many_rules_of_which_most_compile(tmp_path, family, first):
    seeds = range(first, first + SEEDS_IN_A_TEST)
    refused = [seed for seed in seeds if not compiles_to_the_same(tmp_path, family, seed)]
    assert len(refused) < len(seeds) / 2
