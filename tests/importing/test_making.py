"""What `make` takes as a Gymnasium env, what it refuses, and what it caches."""

import math
import subprocess
import sys
import textwrap

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from importing.envs import Walker, assert_equals_python

import batchsim
from batchsim.compiler.backend import cache
from batchsim.compiler.lib import registry
from batchsim.support import progress


def test_an_id_that_gymnasium_knows_keeps_its_time_limit(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Walk-v0", Walker, max_episode_steps=3)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    assert batchsim.make("Walk-v0", gain=0.5).get_attr("gain") == 0.5
    assert batchsim.make("Walk-v0", max_episode_steps=5).max_episode_steps == 5
    assert assert_equals_python(lambda: gymnasium.make("Walk-v0")).max_episode_steps == 3


class Odd(Walker):
    def step(self, action):
        with open(__file__) as file:
            self.bonus = len(file.read()) * 0
        self.bonus += hash(object()) * 0
        return super().step(action)


def test_a_refusal_has_every_line_and_plain_python_runs_the_env():
    with pytest.raises(TypeError, match="compiled=False") as refusal:
        batchsim.make(Odd)
    first = Odd.step.__code__.co_firstlineno
    assert all(f"line {first + offset})" in str(refusal.value) for offset in (1, 3))
    assert_equals_python(Odd, lanes=2, steps=10, compiled=False)


def changed(name, function):
    return type(
        "Changed",
        (Walker,),
        {name: lambda self, *a, **k: function(getattr(Walker, name)(self, *a, **k))},
    )


def with_text():
    env = Walker()
    env.observation_space = spaces.Dict(place=env.observation_space, mission=spaces.Text(5))
    return env


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: wrappers.TransformReward(Walker(), lambda x: np.full(2, x)), "LinearReward"),
        (with_text, "FilterObservation"),
        (changed("step", lambda result: result[:4]), r"must return \(observation, reward"),
        (changed("reset", lambda result: result[0]), r"must return \(observation, info\)"),
        (changed("reset", lambda result: (np.zeros(4), {})), r"shape \(4,\).*shape \(3,\)"),
        (lambda: 3, "must give a gymnasium.Env"),
        (lambda: gymnasium.vector.SyncVectorEnv([Walker]), "make builds the batch"),
    ],
)
def test_what_no_batch_can_hold_is_refused(build, message):
    with pytest.raises(TypeError, match=message):
        batchsim.make(build, 2)


def test_a_wrong_kernel_is_refused(monkeypatch):
    class Curved(Walker):
        def step(self, action):
            self.bonus = math.erfc(self.position[0])
            return super().step(action)

    monkeypatch.setitem(registry._IMPLEMENTATIONS, math.erfc, registry.implementation_of(math.erf))
    with pytest.raises(TypeError, match=r"Python's results.*bonus.* is .* compiled"):
        batchsim.make(Curved)


SCRIPT = """
    import sys
    import gymnasium, numpy as np
    import batchsim
    from batchsim.compiler.backend import cache

    class Count(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(0, 99, (1,))
        action_space = gymnasium.spaces.Discrete(2)

        def __init__(self, sizes):
            self.sizes, self.luck = sizes, np.random.rand()

        def reset(self, seed=None, options=None):
            self.total = 0
            return np.zeros(1), {{}}

        def step(self, action):
            self.total += self.sizes[action] * {factor}
            return np.array([self.total]), self.luck, False, False, {{}}

    env = batchsim.make(Count, 2, sizes=[0, {size}])
    env.reset(seed=0)
    print(env.step([1, 1])[0][0, 0], cache.builds() > 0)
"""


@pytest.mark.slow
def test_the_cache_follows_the_code_and_the_constructed_state(tmp_path):
    def run(factor, size):
        script = tmp_path / "count.py"
        script.write_text(textwrap.dedent(SCRIPT).format(factor=factor, size=size))
        return subprocess.check_output([sys.executable, script], text=True).split()

    assert run(2, 3) == ["6.0", "True"]
    assert run(2, 3) == ["6.0", "False"]
    assert run(4, 3) == ["12.0", "True"]
    assert run(2, 5) == ["10.0", "True"]


def test_a_second_env_compiles_nothing():
    batchsim.make(Walker).reset()
    before = cache.builds()
    batchsim.make(Walker, 3).reset()
    assert cache.builds() == before


def test_a_long_compile_shows_that_it_is_working(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    batchsim.make(Walker, length=1234)
    assert "compiling Walker" in capsys.readouterr().err
