"""A `reset` gets what Python would give it, however its parameters are written."""

import pytest
from gymnasium import wrappers
from importing.envs import Walker, assert_equals_python

import batchsim


class WithoutOptions(Walker):
    def reset(self, seed=None):
        return super().reset(seed=seed)


class WithDefaults(Walker):
    def reset(self, seed=42, options={"start": 0.5}):  # noqa: B006
        return super().reset(seed=seed, options=options)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(
    "build",
    [
        WithoutOptions,
        WithDefaults,
        lambda: wrappers.TimeLimit(wrappers.OrderEnforcing(WithDefaults()), 5),
    ],
)
def test_a_reset_keeps_its_defaults_unless_a_wrapper_hides_them(build, compiled):
    assert_equals_python(build, lanes=3, steps=20, compiled=compiled)


def test_options_for_a_reset_that_takes_none_are_an_error():
    with pytest.raises(TypeError, match="options"):
        batchsim.make(WithoutOptions, compiled=False).reset(options={"start": 0})
