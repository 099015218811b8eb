"""A name that Task reserves has its documented meaning, or `make` refuses it by that name."""

import copy
import functools
import pickle
from pathlib import Path

import numpy as np
import pytest
from engine.vectors import Calendar
from gymnasium.spaces import Box

import batchsim

TURNS = batchsim.Agents(2, take_turns=True)
FLAGS = [
    "numpy_streams",
    "allows_nan_actions",
    "allows_float32_state",
    "check_bounds",
    "sizes_vary",
]
HOOKS = ["validate", "validate_options", "actions_by_label", "signature", "like_items"]
HOOKS += ["training_options", "stored_options", "check_resume", "validation_plan", "env_attributes"]
WRONG = [
    *(("agents", value) for value in (3, 0, False, ["a", "b"], batchsim.Agents)),
    *((name, value) for name in FLAGS for value in (1, "no", None)),
    *((name, value) for name in HOOKS for value in (None, 3, lambda a, b, c, d: None)),
    *((name, {"x": 1}) for name in ("State", "Params", "Tables", "Options", "Info")),
    *((name, {"x": 1}) for name in ("state", "params", "tables")),
    *((name, value) for name in ("kept", "added_fields") for value in ("time", 3, ["tim"], [[]])),
    *((name, value) for name in ("num_lanes", "max_episode_steps") for value in (0, 2.5, True)),
    *(("render_fps", value) for value in (0, "30", None)),
    *(("render", value) for value in (True, "human", lambda stat: 0, lambda state, mode: 0)),
    *(("action_mask", value) for value in (np.ones(2), False, functools.partial(max))),
    *(("action_mask", value) for value in (lambda stat: 0, lambda self: 0, lambda agent: 0)),
    *(("next_agent", value) for value in (0, lambda state: 0)),
    ("name", 3),
    ("ppo_preset", [("lam", 0.9)]),
    ("validation_plan", lambda self, options: None),
]


def variant(**members):
    return type("Variant", (Calendar,), members)


@pytest.mark.parametrize(("name", "value"), WRONG)
def test_a_wrong_value_is_refused_by_its_name(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        batchsim.make(variant(**{name: value}), max_episode_steps=5)


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"agents": TURNS, "next_agent": lambda stat: 0}, "next_agent cannot take 'stat'"),
        ({"agents": TURNS, "next_agent": 0}, r"needs a function next_agent\(.*not 0"),
        ({"agents": batchsim.Agents(2), "next_agent": lambda: 0}, "take_turns=True"),
        ({"action_mask": lambda stat: 0}, "Did you mean 'state'"),
        ({"__init__": lambda self: setattr(self, "agents", 3)}, r"such as Agents\(2\), not 3"),
        ({"__init__": lambda self: setattr(self, "state", np.zeros(2))}, r"self\.state\.<field>"),
        (
            {"action_mask": lambda: 0, "Info": type("Info", (), {"action_mask": 7})},
            "Info cannot have a field action_mask",
        ),
        (
            {
                "action_space": Box(0, 1, (1,)),
                "action_mask": lambda: 0,
                "step": lambda state: (state.action_mask, False),
            },
            "action_mask needs Discrete",
        ),
    ],
)
def test_the_refusal_says_what_to_write(members, words):
    with pytest.raises((TypeError, ValueError), match=words):
        batchsim.make(variant(**members))


def test_training_refuses_a_hook_before_it_calls_it():
    with pytest.raises(TypeError, match=r"@classmethod training_options\(cls, options\)"):
        batchsim.train_ppo(variant(training_options={"frame_stack": 2}))


def test_a_signature_must_be_a_dict():
    with pytest.raises(TypeError, match="signature must return a dict"):
        dict(batchsim.make(variant(signature=lambda self: [2])).signature)


def test_none_takes_an_inherited_function_away():
    parent = variant(agents=TURNS, next_agent=lambda: 0, action_mask=lambda: 0, render=lambda: 0)
    members = dict.fromkeys(["agents", "next_agent", "action_mask", "render"])
    env = batchsim.make(type("Child", (parent,), members))
    assert (env.agents, env.has_action_mask, env.metadata["render_modes"]) == (None, False, [])


def test_each_way_to_write_a_hook_is_accepted():
    task = variant(
        max_episode_steps=property(lambda self: np.int64(4)),
        check_bounds=np.True_,
        kept=["time"],
        signature=staticmethod(lambda: {"size": 2}),
        training_options=staticmethod(lambda options, more=None: options),
        render=lambda self, state, scale=1: np.zeros((scale, scale, 3), np.uint8),
    )
    env = batchsim.make(task)
    assert (env.max_episode_steps, env.signature["size"]) == (4, 2)


def test_a_snapshot_restores_once_its_task_has_renamed_what_is_reserved():
    """It was stored with these members named agents, action_mask, next_agent and numpy_streams."""
    task = variant(players=3, legal=lambda board: 1, rival=lambda state: 1, streams=2)
    env = batchsim.make(task, 2, frame_stack=2, compiled=False)
    env.restore(
        batchsim.load_snapshot(Path(__file__).parent / "storage/samples/renamed.format-1.npz")
    )
    assert env.step([0, 0])[0].tolist() == [[20240128, 1, 20240125, 2]] * 2


class Timed(Calendar):
    def env_attributes(self):
        return {"hours": lambda values: 24 * values["time"], "seeds": lambda values: values["time"]}


@pytest.mark.parametrize(
    "copied",
    [
        lambda env: env,
        copy.deepcopy,
        lambda env: pickle.loads(pickle.dumps(env)),
    ],
)
def test_a_task_gives_its_envs_read_only_attributes(copied):
    env = batchsim.make(Timed, 2, compiled=False)
    env.reset(seed=7)
    other = copied(env)
    other.step([0, 0])
    assert other.hours.tolist() == other.get_wrapper_attr("hours").tolist() == [24, 24]
    assert (other.seeds.tolist(), other.lane(0).seed) == ([1, 1], 1)
    with pytest.raises(AttributeError, match="hours comes from the task"):
        other.hours = 3


def test_another_tasks_envs_do_not_get_them():
    batchsim.make(Timed)
    env = batchsim.make(Calendar)
    assert not hasattr(env, "hours")
    assert "hours" not in dir(env)
    assert "hours" in dir(batchsim.make(Timed))
    env.hours = 3
    assert env.hours == 3


@pytest.mark.parametrize("name", ["step", "num_envs"])
def test_they_cannot_replace_the_envs_own(name):
    with pytest.raises(TypeError, match=f"cannot replace the env's {name}"):
        batchsim.make(variant(env_attributes=lambda self: {name: len}))


@pytest.mark.parametrize("result", [None, {"size": 5}, {3: len}, [("size", len)]])
def test_they_must_be_functions_by_name(result):
    with pytest.raises(TypeError, match="env_attributes must return a dict from names to func"):
        batchsim.make(variant(env_attributes=lambda self: result))


def test_an_option_that_a_keyword_of_make_would_hide_is_refused():
    class Hidden(Calendar):
        class Params:
            exact: bool

        def __init__(self, frame_stack=1):
            pass

    assert batchsim.make(Hidden, 2).num_envs == 2
    for name, value in (("exact", True), ("frame_stack", 3)):
        with pytest.raises(TypeError, match=f"{name} is a keyword of make.*rename"):
            batchsim.make(Hidden, **{name: value})


def test_a_constructor_that_takes_the_time_limit_gets_it_too():
    def __init__(self, max_episode_steps=100):
        self.told = max_episode_steps

    env = batchsim.make(variant(__init__=__init__), max_episode_steps=7)
    assert (env.max_episode_steps, env.task.told) == (7, 7)


def test_what_only_make_reads_cannot_be_changed_on_an_envs_task():
    task = batchsim.make("ConnectFour-v3").task
    read_later = {"name", "ppo_preset", "added_fields"}
    declared = {name for name, value in vars(batchsim.Task).items() if isinstance(value, type)}
    for name in (declared | batchsim.Task.__annotations__.keys()) - read_later:
        with pytest.raises(AttributeError, match="would change none of its lanes"):
            setattr(task, name, getattr(task, name))
    name = next(name for name, value in vars(task.state).items() if isinstance(value, np.ndarray))
    with pytest.raises(ValueError, match="read-only"):
        getattr(task.state, name)[0] = 1
    getattr(copy.deepcopy(task).state, name)[0] = 1


def test_an_attribute_cannot_share_a_fields_name():
    with pytest.raises(TypeError, match="names time, which is one of its fields"):
        batchsim.make(variant(env_attributes=lambda self: {"time": len}))
