"""Generated rules, run both ways: compiled code gives Python's result, or refuses a line."""

import re

import numpy as np
import pytest
from random_rules.expressions import FIELDS, LANES, RAISED, generate
from rule_templates import FAMILIES

import batchsim

SEEDS_IN_A_TEST = 5


def outcome(env, inputs, lanes):
    """Every result of one step from these lanes' inputs; or the class of what it raises."""
    env.reset(seed=0)
    for name, values in inputs.items():
        env.set_attr(name, values[lanes])
    try:
        _, reward, _, _, info = env.step(np.zeros(len(lanes), int))
    except (TypeError, OverflowError) as error:  # NumPy would change the number in silence.
        if not re.search(r"holds .*, and cannot take .*, line \d+", str(error)):
            raise
        return type(error)
    except RAISED as error:
        return next(kind for kind in RAISED if isinstance(error, kind))
    state = {f"state.{name}": np.array(env.get_attr(name)) for name in FIELDS}
    return {"reward": reward, **info, **state}


def compare(folder, family, seed):
    """The number of lanes whose values were compared. None if the rule is refused as it should be.

    Every other lane must raise the right exception. Any difference fails the test.
    """
    source, inputs = generate(family, seed)
    path = folder / f"{family}_{seed}.py"
    path.write_text(source, encoding="utf-8")
    task, step = f"{path}:Generated", source[source.index("    def step") :]
    label = f"python -m random_rules {family} {seed}\n{step}"

    alone = batchsim.make(task, 1, compiled=False)
    expected = [outcome(alone, inputs, [lane]) for lane in range(LANES)]
    sound = [lane for lane in range(LANES) if isinstance(expected[lane], dict)]
    size = LANES + 3  # Whole vectors, and a remainder.
    try:
        compiled = batchsim.make(task, size)
        compiled.reset(seed=0)
    except TypeError as refusal:
        if not re.search(rf"{path.name}, line \d+", str(refusal)):
            pytest.fail(f"the refusal names no line: {refusal}\n{label}")
        return None

    if sound:
        lanes = np.resize(sound, size)
        actual = outcome(compiled, inputs, lanes)
        assert isinstance(actual, dict), f"only compiled code raises {actual.__name__}: {label}"
        assert actual.keys() == expected[sound[0]].keys()
        for name, values in actual.items():
            wanted = np.concatenate([expected[lane][name] for lane in lanes])
            np.testing.assert_allclose(values, wanted, 1e-5, 1e-5, err_msg=f"{name} of {label}")
    for lane in sorted({*range(LANES)} - {*sound}):
        among_others = np.resize(sound or [lane], size)
        among_others[lane] = lane
        assert outcome(compiled, inputs, among_others) is expected[lane], f"lane {lane} of {label}"
    return len(sound)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_rule_of_each_family(tmp_path, family):
    compared = compare(tmp_path, family, 0)
    assert compared is not None, "the rule was refused"
    assert compared >= LANES / 2


@pytest.mark.slow
@pytest.mark.parametrize("first", range(1, 16, SEEDS_IN_A_TEST))
@pytest.mark.parametrize("family", FAMILIES)
def test_many_rules_of_which_most_compile(tmp_path, family, first):
    seeds = range(first, first + SEEDS_IN_A_TEST)
    without_values = [seed for seed in seeds if not compare(tmp_path, family, seed)]
    assert len(without_values) < len(seeds) / 2
