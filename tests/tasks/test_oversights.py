"""What a task's author wrote is used, or `make` refuses it by its name."""

import copy
import pickle

import cloudpickle
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from tasks.cells import run_cell

import batchsim
from batchsim.engine.near_misses import MAKES_OWN
from batchsim.engine.settings import Settings
from batchsim.tasks import find_task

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


HELPERS = """
import batchsim, copy, functools, numpy as np
from gymnasium.spaces import Box, Discrete
def moved(state): state.x += 1; return state
def paid(state): state.x += 1; return state, 1.0
def other(state): return copy.copy(state)
def halved(a): a = a / 2; return a
def fill(out): out = np.ones(1)
def doubled(state): state = 2 * state; return state
def horizon_of(task): return task.horizon
"""


def task(*members, base=Base):
    body = "\n".join(members).replace("\n", "\n    ")
    code = f"def build(Base):\n  class T(Base):\n    {body}\n  return T{HELPERS}"
    return run_cell(code, "build")(base)


def rewards(kind, **options):
    env = batchsim.make(kind, 2, **{"compiled": False} | options)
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
        ("ppo_presets = {'lam': 0.9}", "Did you mean 'ppo_preset'"),
        ("players = batchsim.Agents(2)", "Did you mean 'agents'"),
        ("class Parameters: gain = 2.0", "Did you mean 'Params'"),
        ("class Param: gain = 2.0", "Did you mean 'Params'"),
        ("class info: hit = 0", "Did you mean 'Info'"),
        ("class state: x = 2.0", r"T\.state must be"),
        ("def obseve(state): return [0.0]", "Did you mean 'observe'"),
        ("def _get_obs(state): return [0.0]", "Did you mean 'observe'"),
        ("def Step(): return 0.0, True", "Did you mean 'step'"),
        ("def setp(): return 0.0, True", "Did you mean 'step'"),
        ("def rendor(state): pass", "Did you mean 'render'"),
        ("def __int__(self): self.params.gain = 2", "Did you mean '__init__'"),
        ("def __post_init__(self): self.params.gain = 2", "Did you mean '__init__'"),
        ("action_masks = [True, False]", "Did you mean 'action_mask'"),
        ("def max_steps(self): return 5", "Did you mean 'max_episode_steps'"),
        ("@property\ndef horizon(self): return 5", "Did you mean 'max_episode_steps'"),
        ("MAX_STEPS = 5", "Did you mean 'max_episode_steps'"),
        ("maxEpisodeSteps = 5", "Did you mean 'max_episode_steps'"),
        ("def __init__(self, horizon=5): self.horizon = horizon", "T.horizon is not used"),
        ("horizon = 5\ndef observe(): horizon = 2; return [horizon]", "T.horizon is not used"),
        ("obs_space = Box(0, 1, (1,))", "Did you mean 'observation_space'"),
        ("num_agents = 2", "Did you mean 'agents'"),
        ("possible_agents = ['a', 'b']", "Did you mean 'agents'"),
        ("agents = batchsim.Agents(2)\ntake_turns = True", "T.take_turns is not used"),
        ("frame_stack = 4", "Give frame_stack to make"),
        ("exact = True", "Give exact to make"),
        ("def __init__(self): self.n_envs = 8", "Give num_envs to make"),
        ("render_mode = 'rgb_array'", "Give render_mode to make"),
        ("metadata = {'render_fps': 4}", "attribute render_fps"),
        ("seed = 0", "env.reset"),
        ("class Params(Base.Params): max_steps = 5", r"reads T\.Params\.max_steps"),
        ("class Params(Base.Params): gian = 2.0", "Did you mean 'gain'"),
        ("def __init__(self): self.gian = 2.0", r"set self\.params\.gain"),
        ("gain = 2.0", r"set self\.params\.gain"),
        ("gain = [2.0, 3.0]", r"set self\.params\.gain"),
        ("gain = batchsim.Uniform(1, 2)", "give it to make"),
        ("gain = 2.0\ndef __init__(self): self.params.gain = 3.0", r"T\.gain is 2\.0"),
        ("gain = 2.0\ndef told(self): return self.gain", r"T\.gain is 2\.0"),
        ("def __init__(self, gain=2.0): self.gain = gain", r"set self\.params\.gain"),
        ("def __init__(self): self.x = 3", r"set self\.state\.x"),
        ("class Options: low = 0.0\nlow = 1.0", "give it to reset"),
        ("def observe(state, out): out = np.array([state.x])", r"reach out: .*line 3"),
        ("def observe(state, out): np.array([state.x])", "reach out"),
        ("def observe(state, out): out[0] = 1; out = out * 2", "reach out"),
        ("def observe(state, out): out[0] = 1; out = out * 2; out[0] += 1", "reach out"),
        ("def observe(state, out): out[0] = 1; out = out[::-1]", "reach out"),
        ("def observe(state, out): out = np.zeros(1); out[0] = 1", "reach out"),
        ("def observe(state, out): out = out.copy(); out[0] = 1", "reach out"),
        ("def observe(state, out): out = out.flatten(); out[0] = 1", "reach out"),
        ("def observe(state, out): out = (out + 1).ravel(); out[0] = 1", "reach out"),
        ("def observe(state, out): out = np.clip(out, 0, 1); out[0] = 1", "reach out"),
        ("def observe(state, out): out[0] = 1; out = halved(out)", "reach out"),
        ("def observe(state, out): out, _ = np.ones((2, 1)); out[0] = 1", "reach out"),
        ("def observe(state, out):\n  if state.x: out = [1]\n  else: out[0] = 2", "reach out"),
        ("def observe(out):\n  def f():\n    nonlocal out\n    out = [1]\n  f()", "reach out"),
        ("def observe(out): fill(out)", "fill works out does not reach out"),
        ("def reset(state, rng): state = rng.random()", "reach state"),
        ("def reset(state): state = Base.State(); state.x = 2", "reach state"),
        ("def step(state): state = other(state); state.x += 1; return 0, False", "reach state"),
        ("def step(state): state = [state.x + 1]; return state[0], False", "reach state"),
        ("def step(info): info = {'x': 1}; return 0, False", "reach info"),
        ("def step(info): info = {}; info['x'] = 1; return 0, False", "reach info"),
        ("class Info: x = 0.0\ndef step(info): info.x = 2; return 0, False", "reports state.x"),
        ("def restart(state): state = Base.State()", "reach state"),
    ],
)
def test_what_would_be_ignored_is_refused_by_its_name(member, words):
    with pytest.raises(TypeError, match=words) as caught:
        batchsim.make(task(member))
    assert len(str(caught.value).splitlines()) == 1


@pytest.mark.parametrize(
    "members",
    [
        ["def legal_actions(state): return 1", "def reset(state): T.legal_actions(state)"],
        ["def action_masks(state): return 1", "def action_mask(state): return [True, True]"],
        ["max_steps = 5", "max_episode_steps = max_steps"],
        ["horizon = 2", "action_space = Discrete(horizon)"],
        ["horizon = 1", "def step(): return T.horizon, False"],
        ["horizon = 1", "def told(self): return horizon_of(self)"],
        ["horizon = 1", "def told(self): return getattr(self, 'horizon')"],
        ["horizon = 1", "@functools.cached_property", "def told(self): return self.horizon"],
        ["def __init__(self, horizon=1): self.horizon = horizon; self.params.mass = horizon"],
        ["def __init__(self, render_mode=None): self.render_mode = render_mode"],
        ["num_agents = 1", "frame_stack = 1", "take_turns = False", "metadata = {'author': 'me'}"],
        ["gain = 1.0", "steps = 3", "def reset_count(state): return 0"],
        ["mass = 2", "def __init__(self): self.params.mass = 2 * self.mass"],
        ["def __init__(self, mass=2): self.mass = mass; self.params.mass = 2 * mass"],
        ["x = 5.0", "def step(state): return 1.0, state.x > T.x"],
        ["class Params(Base.Params): horizon = 1", "def step(params): return params.horizon, 0"],
        ["def observe(state, out): out += state.x"],
        ["def observe(state, out): out = out.reshape(1, 1); out[0, 0] = state.x"],
        ["def observe(state, out): out = np.reshape(out, (1, 1)).T; out[0, 0] = state.x"],
        ["def observe(state, out): out = out[:1]; out[0] = state.x"],
        ["def observe(state, out): [out.fill(state.x) for _ in range(1)]"],
        ["def observe(state, out):\n  a = [out for out in range(2)]\n  out[0] = a[1]"],
        ["def observe(out): out = out[np.argmax([1]) :]; out[0] = 1"],
        ["def observe(out): pass"],
        ["def observe(state, out): out = np.multiply(state.x, [2], out=out)"],
        ["def preset(): pass", "def observer(): pass", "num_planes = 3", "class Stats: pass"],
        ["def stop(): pass", "def rest(): pass", "class Stage: pass", "action_names = 'ab'"],
        ["def observe(state): state = [state.x]; return state"],
        ["def observe(state): return [doubled(state.x)]"],
        ["class Info: x = 0.0", "def step(state, info): info.x = state.x; return 1, False"],
        ["class Info: x = 0.0", "def step(state, info): info.x = state.x = 2; return 1, False"],
        ["def reset(state): state = moved(state)"],
        ["def step(state): state, reward = paid(state); return reward, False"],
        ["def step(state): state.x = 1.0; state = int(state.x); return state, False"],
        ["def step(state):\n  a = sum([state for state in range(2)])\n  return a, state.x > 9"],
        [
            "class View: pass",
            "def observe(state):\n  v = T.View()\n  v.of = state\n  return [v.of.x]",
        ],
    ],
)
def test_what_is_used_passes_in_silence(members):
    assert rewards(task(*members)) == [1, 1]


@pytest.mark.parametrize(
    ("base", "member", "words"),
    [
        ("CartPole-v1", "gravity = 20.0", r"set self\.params\.gravity"),
        ("CartPole-v1", "x_threshold = 1.0", "T.x_threshold is not used"),
        ("CartPole-v1", "max_steps = 1000", "Did you mean 'max_episode_steps'"),
        ("SimpleSpread-v4", "N = 5", "Give N to __init__"),
        ("SimpleSpread-v4", "max_episode_steps = 50", "SimpleSpread replaces it with 25"),
    ],
)
def test_a_subclass_cannot_set_what_its_parent_ignores(base, member, words):
    with pytest.raises(TypeError, match=words):
        batchsim.make(task(member, base=find_task(base)))


def test_another_name_does_not_hide_behind_an_inherited_one():
    with pytest.raises(TypeError, match="max_steps is not used"):
        batchsim.make(task("max_steps = 3", base=task("max_episode_steps = 10")))
    mended = task("max_episode_steps = 3", base=task("max_steps = 9"))
    assert batchsim.make(mended).max_episode_steps == 3


def test_a_near_miss_is_named_before_what_it_leaves_missing():
    with pytest.raises(TypeError, match="obs_space is not used"):
        batchsim.make(task("obs_space = Box(0, 1, (1,))", base=batchsim.Task))


def test_what_a_body_reads_goes_to_another_process_with_its_class():
    kind = task("horizon = 2", "action_space = Discrete(horizon)")
    assert rewards(pickle.loads(cloudpickle.dumps(kind))) == [1, 1]


def test_every_keyword_of_make_is_known_as_one():
    assert {*MAKES_OWN, "max_episode_steps"} == vars(Settings()).keys()


@pytest.mark.parametrize("arguments", ["size=3", "**options", "*sizes, first=1, **options"])
def test_a_keyword_that_the_constructor_drops_is_refused(arguments):
    with pytest.raises(TypeError, match="does nothing with size"):
        batchsim.make(task(f"def __init__(self, {arguments}): pass"), size=5)
    used = task("def __init__(self, **options): self.params.gain = options['size']")
    assert rewards(used, size=5) == [5, 5]
    with pytest.raises(TypeError, match="does nothing with max_steps"):
        batchsim.make(used, size=5, max_steps=3)


def test_a_reset_option_that_reset_does_not_take_is_refused():
    env = batchsim.make(task("class Options: low = 0.0"), compiled=False)
    with pytest.raises(ValueError, match="low would change nothing"):
        env.reset(options={"low": 1.0})


@pytest.mark.parametrize(
    ("body", "error", "words"),
    [
        ("return (values['gain'] < 2).all()", ValueError, "returned False"),
        ("return None if values['gain'][0] < 2 else dict(values)", TypeError, "return nothing"),
        ("if values['gain'][0] > 2: values['gain'] = 2", TypeError, "item assignment"),
    ],
)
def test_what_validate_returns_or_assigns_is_not_dropped(body, error, words):
    env = batchsim.make(task(f"def validate(self, values):\n  {body}"))
    with pytest.raises(error, match=words):
        env.set_attr("gain", 3.0)
    assert env.get_attr("gain")[0] == 1


@pytest.mark.parametrize("compiled", [False, True])
def test_a_flag_is_true_false_1_or_0(compiled):
    counted = task("def step(params): return 0.5, params.mass")
    env = batchsim.make(counted, 2, compiled=compiled, mass=[0, 1])
    env.reset(seed=0)
    assert env.step([0, 0])[2].tolist() == [False, True]
    env.set_attr("mass", -1)
    with pytest.raises(ValueError, match="not -1 as a flag"):
        env.step([0, 0])


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("result", ["action > 0, 1", "False, 0.3", "False, action, False"])
def test_a_swapped_flag_and_reward_are_refused(result, compiled):
    with pytest.raises(TypeError, match=r"must return \(reward, terminated\)"):
        rewards(task(f"def step(action): return {result}"), compiled=compiled)


@pytest.mark.parametrize("name", ["gain", "gian", "size", "told", "max_steps", "exact", "BIG"])
@pytest.mark.parametrize("as_instance", [False, True])
def test_an_envs_task_refuses_what_nothing_would_read(name, as_instance):
    kind = task(
        "BIG = 3",
        "def __init__(self, size=2): self.told, self.colour = size, 0",
        "def shade(self): return self.colour",
    )
    env = batchsim.make(kind() if as_instance else kind)
    with pytest.raises(AttributeError, match=f"setting {name}"):
        setattr(env.task, name, 5)
    env.task.colour, env.task.note = 7, "mine"
    assert env.call("shade") == (7,)


def test_an_env_keeps_an_instance_as_it_was():
    own = task("class Tables: prize = np.zeros(2)", "def told(tables): return tables.prize[0]")()
    env = batchsim.make(own, compiled=False)
    own.tables.prize[0] = 7
    assert env.call("told") == copy.deepcopy(env).call("told") == (0,)
    with pytest.raises(AttributeError, match="setting gain"):
        env.task.params.gain = 2.0


def test_a_kept_field_that_is_set_first_lasts_through_a_reset_without_a_seed():
    env = batchsim.make(task("kept = ('x',)"), compiled=False)
    env.set_attr("x", 5.0)
    assert (env.reset()[0].item(), env.reset(seed=0)[0].item()) == (5, 1)


def test_a_function_cannot_set_an_attribute_in_place_of_a_field():
    kind = task(
        "def lose(self, gain): self.gain = gain",
        "def both(self, gain): self.gain = self.params.gain = gain",
    )
    env = batchsim.make(kind)
    with pytest.raises(AttributeError, match="setting gain"):
        env.call("lose", 2.0)
    env.call("both", 3.0)
    assert env.get_attr("gain")[0] == 3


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
    with pytest.raises(TypeError, match=r"is 5\.0, and the rules read params\.gain"):
        batchsim.make(task("def __init__(self, gain=1.0): self.gain = gain"), gain=5.0)


def test_a_refusal_says_what_to_write():
    with pytest.raises(ValueError, match=r"declare it with floats: 1\.0"):
        batchsim.make(Base, mass=1.5)
    with pytest.raises(TypeError, match="draw in reset and step, and keep that in State"):
        batchsim.make(task("def observe(rng): return [rng.random()]"))
    with pytest.raises(TypeError, match=r"declare x in class Info, and write info\.x"):
        rewards(task("def step(info): info['x'] = 1; return 0, False"))
    assert np.all(batchsim.make(Base, mass=2.0).get_attr("mass") == 2)


def test_the_field_classes_of_an_envs_task_are_read_only():
    class Own(Base):
        class Tables:
            prizes = np.zeros(2)

    env = batchsim.make(Own, compiled=False)
    for task in (env.task, pickle.loads(pickle.dumps(env)).task):
        with pytest.raises(AttributeError, match=r"Params\.gain.*set_attr"):
            task.Params.gain = 5
        with pytest.raises(ValueError, match="read-only"):
            task.Tables.prizes[0] = 5
    assert env.task.Params == Base.Params
    assert env.task.Params.gain == Base.Params.gain == 1
    assert copy.deepcopy(env.task).Tables is Own.Tables
    assert type(env.task.Params()) is Base.Params

    class More(env.task.Params):
        pass

    assert More.__bases__ == (Base.Params,)


def test_a_default_of_make_does_not_hide_the_tasks_option_of_that_name():
    class Stacked(Base):
        class Params(Base.Params):
            exact = True

        def __init__(self, frame_stack=4, copy=True):
            self.params.gain = frame_stack * copy

    for given in ({"frame_stack": 1}, {"exact": False}):
        with pytest.raises(TypeError, match=f"{min(given)} is a keyword of make"):
            batchsim.make(Stacked, **given)
    assert batchsim.make(Stacked, copy=True).task.params.gain == 4
    assert batchsim.make(Stacked(2), frame_stack=1).task.params.gain == 2


def test_a_misspelling_of_what_a_constructor_takes_from_its_keywords():
    class Levels(Base):
        def __init__(self, width=1, **others):
            self.params.gain = width * others.get("level", 1)

    for name in ("levle", "widht"):
        with pytest.raises(TypeError, match=f"does nothing with {name}"):
            batchsim.make(Levels, **{name: 3})
    assert batchsim.make(Levels, level=3).task.params.gain == 3


def test_clones_from_the_env_itself_have_their_own_streams():
    env = batchsim.make("FrozenLake-v1", 32, compiled=False)
    env.reset(seed=0)
    env.copy_lanes(0, from_env=env)
    assert len({*env.step([2] * 32)[0]}) == 3


def test_a_constructor_that_sets_a_field_of_the_class_too_late():
    class Late(Base):
        class Params(Base.Params):
            pass

        def __init__(self, early=None, late=None):
            if early:
                self.Params.gain = early
            self.params.mass = 2
            if late:
                self.Params.gain = late

    assert batchsim.make(Late, early=2.0).task.params.gain == 2
    with pytest.raises(TypeError, match=r"set self\.params\.gain"):
        batchsim.make(Late, late=3.0)
