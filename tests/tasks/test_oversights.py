"""What a task's author wrote is used, or `make` says that it is not."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from tasks.cells import run_cell

import batchsim

pytestmark = pytest.mark.filterwarnings("error")


class Base(batchsim.Task):
    observation_space, action_space = Box(-9, 9, (1,)), Discrete(2)

    class State:
        x = 1.0

    class Params:
        gain = 1.0
        mass = 1

    def reset():
        pass

    def step(params):
        return params.gain, False

    def observe(state):
        return [state.x]


def task(*members):
    body = "\n".join(members).replace("\n", "\n    ")
    top = "import batchsim, numpy as np\ndef build(Base):\n  class T(Base):\n    "
    return run_cell(f"{top}{body}\n  return T", "build")(Base)


def rewards(kind, **options):
    env = batchsim.make(kind, 2, compiled=False, **options)
    env.reset(seed=0)
    return env.step([0, 0])[1].tolist()


@pytest.mark.parametrize(
    ("member", "words"),
    [
        ("def action_masks(state): return [True, False]", "Did you mean 'action_mask'"),
        ("def legal_actions(state): return [True, False]", "Did you mean 'action_mask'"),
        ("def observation(state): return [0.0]", "Did you mean 'observe'"),
        ("max_steps = 5", "Did you mean 'max_episode_steps'"),
        ("def __init__(self): self._max_episode_steps = 5", "Did you mean 'max_episode_steps'"),
        ("ppo_presets = {}", "Did you mean 'ppo_preset'"),
        ("players = batchsim.Agents(2)", "Did you mean 'agents'"),
        ("class Parameters: gain = 2.0", "Did you mean 'Params'"),
        ("gain = 2.0", r"set self\.params\.gain"),
        ("def __init__(self, gain=2.0): self.gain = gain", r"set self\.params\.gain"),
        ("def __init__(self): self.x = 3", r"set self\.state\.x"),
        ("def observe(state, out): out = np.array([state.x])", r"reach out: .*line 4"),
        ("def observe(state, out): np.array([state.x])", "reach out"),
        ("def observe(state, out): out[0] = 1; out = out * 2", "reach out"),
        ("def reset(state, rng): state = rng.random()", "reach state"),
        ("def step(info): info = {'x': 1}; return 0, False", "reach info"),
    ],
)
def test_what_would_be_ignored_is_named(member, words):
    with pytest.warns(UserWarning, match=words) as caught:
        batchsim.make(task(member))
    assert len(caught) == 1


@pytest.mark.parametrize(
    "members",
    [
        ["def legal_actions(state): return 1", "def reset(state): T.legal_actions(state)"],
        ["def action_masks(state): return 1", "def action_mask(state): return [True, True]"],
        ["max_steps = 5", "max_episode_steps = max_steps"],
        ["gain = 1.0", "steps = 3", "def reset_count(state): return 0"],
        ["def observe(state, out): out += state.x"],
        ["def observe(state, out): out = out.reshape(1, 1); out[0, 0] = state.x"],
        ["def observe(state, out): [out.fill(state.x) for _ in range(1)]"],
        ["def observe(out): pass"],
        ["def observe(state, out): out = np.multiply(state.x, [2], out=out)"],
        ["def preset(): pass", "def observer(): pass", "num_planes = 3", "class Stats: pass"],
        ["def observe(state): state = [state.x]; return state"],
        [
            "class View: pass",
            "def observe(state):\n  v = T.View()\n  v.of = state\n  return [v.of.x]",
        ],
    ],
)
def test_what_is_used_passes_in_silence(members):
    assert rewards(task(*members)) == [1, 1]


def test_check_task_fails_an_observation_that_is_never_filled():
    with (
        pytest.warns(UserWarning, match="out"),
        pytest.raises(ValueError, match=r"write out\[\.\.\.\] = "),
    ):
        batchsim.check_task(task("def observe(state, out): out = np.array([state.x])"))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("self.params.gain = min(self.params.gain, gain)", 1),
        ("self.params.gain = 2 * gain", 10),
        ("self.params.gain = gain / 5", 1),
    ],
)
def test_init_decides_on_a_parameter_that_it_takes(body, expected):
    assert rewards(task(f"def __init__(self, gain=1.0): {body}"), gain=5.0) == [expected] * 2


def test_a_value_that_init_keeps_from_its_parameter_is_named():
    with pytest.warns(UserWarning, match=r"is 5\.0, and the rules read params\.gain"):
        batchsim.make(task("def __init__(self, gain=1.0): self.gain = gain"), gain=5.0)


def test_a_refusal_says_what_to_write():
    with pytest.raises(ValueError, match=r"declare it with floats: 1\.0"):
        batchsim.make(Base, mass=1.5)
    with pytest.raises(TypeError, match="draw in reset and step, and keep that in State"):
        batchsim.make(task("def observe(rng): return [rng.random()]"))
    with pytest.raises(TypeError, match=r"declare x in class Info, and write info\.x"):
        rewards(task("def step(info): info['x'] = 1; return 0, False"))
    assert np.all(batchsim.make(Base, mass=2.0).get_attr("mass") == 2)
