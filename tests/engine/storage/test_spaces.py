"""Observations of every kind of space, and action masks, through modes, stacks and copies."""

import pickle

import numpy as np
import pytest
from engine.wide import PARTS, Clocks, clock_of, mask_at, parts_at
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from modes import COMPILED
from stepping import MODES, assert_identical, play, random_actions

import batchsim

pytestmark = pytest.mark.parametrize("compiled", COMPILED)


def expected(key, times):
    """What a clock shows, one stack of `times` for each lane. `key` None is the whole Dict."""
    if key is None:
        return {name: expected(name, times) for name in PARTS}
    stacks = np.array([[parts_at(time)[key] for time in lane] for lane in times], PARTS[key].dtype)
    return stacks[:, 0] if len(times[0]) == 1 else stacks


def stack_at(time, depth):
    return [max(time - age, time - time % 10) for age in reversed(range(depth))]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("key", "depth"), [(None, 1), (None, 3), ("image", 2), ("choice", 1)])
def test_each_key_keeps_its_shape_and_dtype_through_an_episodes_end(key, depth, mode, compiled):
    task, lengths = Clocks if key is None else clock_of(key), np.array([2, 4])
    options = {"autoreset_mode": mode, "frame_stack": depth, "compiled": compiled}
    env = batchsim.make(task, 2, length=lengths, **options)

    def check(observations, info):
        assert_identical(observations, expected(key, [stack_at(time, depth) for time in times]))
        assert_identical(info["action_mask"], np.array([mask_at(time) for time in times]))
        assert observations in env.observation_space

    times = np.array([10, 10])
    check(*env.reset(seed=0))
    for _ in range(9):
        waiting = times % 10 == lengths
        observations, *_, info = env.step([0, 1])
        times = np.where(waiting, times - lengths + 10, times + 1)
        ended = times % 10 == lengths
        if mode == "same_step":
            check(info["final_obs"], info["final_info"])
            times = np.where(ended, times - lengths + 10, times)
        check(observations, info)
        if mode == "disabled":
            times = np.where(ended, times - lengths + 10, times)
            check(*env.reset(options={"reset_mask": ended}))
        check(env.observations, {"action_mask": env.action_masks()})


@pytest.mark.parametrize("key", ["number", "choice", "choices", "bits"])
@pytest.mark.slow
def test_a_bare_space_stacks_on_a_new_axis(key, compiled):
    env = batchsim.make(clock_of(key), frame_stack=2, compiled=compiled)
    env.reset()
    assert_identical(env.step([0])[0], expected(key, [[10, 11]]))
    assert env.observations in env.observation_space


def test_a_bare_vector_keeps_its_dtype_and_stacks_flat(compiled):
    env = batchsim.make(clock_of("vector"), frame_stack=2, compiled=compiled)
    env.reset()
    assert_identical(env.step([0])[0], np.float64([[10.1, 0.5, 11.1, 0.5]]))


def test_copies_of_a_stacked_dict_go_on_alike(compiled, tmp_path):
    def make():
        return batchsim.make(Clocks, 3, frame_stack=3, length=[2, 3, 5], compiled=compiled)

    env, restored, cloned = make(), make(), make()
    env.reset(seed=0)
    actions = random_actions(env, 8)
    play(env, actions[:3])
    env.snapshot().save(tmp_path / "lanes.npz")
    restored.restore(batchsim.load_snapshot(tmp_path / "lanes.npz"))
    cloned.copy_lanes([0, 1, 2], from_env=env, reseed=False)
    copies = [restored, cloned, pickle.loads(pickle.dumps(env))]
    assert_identical(env.lane(2).observation, {k: v[2] for k, v in env.observations.items()})
    wanted = play(env, actions)
    for copied in copies:
        assert_identical(play(copied, actions), wanted)


def test_setting_a_field_replaces_the_newest_frame_of_each_key(compiled):
    env = batchsim.make(Clocks, frame_stack=3, length=9, compiled=compiled)
    env.reset()
    env.step([0])
    env.set_attr("ticks", 5)
    assert_identical(env.step([0])[0], expected(None, [[10, 15, 16]]))


def test_a_masked_action_still_reaches_the_task(compiled):
    env = batchsim.make(Clocks, compiled=compiled)
    assert not env.reset()[1]["action_mask"][0, 2]
    assert env.step([2])[1] == 2


class Still(batchsim.Task):
    observation_space = Box(0, 1, (1,))
    action_space = Discrete(2)

    def reset():
        pass

    def step():
        return 0.0, False

    def observe():
        return (0.0,)


def variant(**members):
    return type("Variant", (Still,), members)


@pytest.mark.slow
def test_out_may_be_an_image_or_a_dict(compiled):
    def image(out):
        out[1, 2, 0] = 7

    def keyed(out):
        out["image"][1, 2, 0] = 7
        out["choice"] = 3

    wanted = np.zeros((2, 2, 3, 2), np.uint8)
    wanted[:, 1, 2, 0] = 7
    task = variant(observation_space=PARTS["image"], observe=image)
    assert_identical(batchsim.make(task, 2, compiled=compiled).reset()[0], wanted)
    task = variant(observation_space=Dict(image=PARTS["image"], choice=Discrete(4)), observe=keyed)
    observations = batchsim.make(task, 2, compiled=compiled).reset()[0]
    assert_identical(observations, {"image": wanted, "choice": np.array([3, 3])})


def test_float16_rounds_as_numpy_does(compiled):
    class Narrow(Still):
        observation_space = Dict(all=Box(-1, 1, (4,), np.float16), one=Box(-1, 1, (), np.float16))

        class Params:
            numbers = np.zeros(4)

        def observe(params):
            return {"all": params.numbers, "one": params.numbers[0]}

    exact = np.arange(0, 0x7C01, 1 if compiled else 256, np.uint16).view(np.float16).astype(float)
    ties = (exact + np.nextafter(exact.astype(np.float16), np.float16(0))) / 2
    edges = [np.nextafter(each, way) for each in (exact, ties) for way in (0, np.inf)]
    numbers = np.concatenate([exact, ties, *edges, [65519.9, 65520]])
    numbers = np.concatenate([numbers, -numbers]).reshape(-1, 4)
    env = batchsim.make(Narrow, len(numbers), frame_stack=2, compiled=compiled)
    env.set_attr("numbers", np.clip(numbers, -1e300, 1e300))
    with np.errstate(over="ignore"):
        wanted = np.stack([numbers.astype(np.float16)] * 2, axis=1)
    assert_identical(env.reset()[0], {"all": wanted, "one": wanted[..., 0]})


def test_the_parts_of_a_multidiscrete_mask_lie_side_by_side(compiled):
    task = variant(action_space=MultiDiscrete([2, 3]), action_mask=lambda: [1, 0, 0, 1, 1])
    env = batchsim.make(task, compiled=compiled)
    assert_identical(env.reset()[1]["action_mask"], np.bool_([[1, 0, 0, 1, 1]]))


@pytest.mark.parametrize(
    ("space", "observe", "error", "words"),
    [
        (PARTS["image"], lambda: np.zeros((2, 3)), TypeError, r"\(2, 3, 2\), not \(2, 3\)"),
        (PARTS["image"], lambda: 1, TypeError, r"\(2, 3, 2\), not 1"),
        (PARTS["image"], lambda: np.full((2, 3, 2), 0.5), ValueError, "uint8, cannot hold"),
        (PARTS["image"], lambda: np.full((2, 3, 2), 256), ValueError, "uint8, cannot hold"),
        (Discrete(3), lambda: 1.5, ValueError, "int64, cannot hold"),
        (Dict(a=Discrete(3)), lambda: {"b": 1}, TypeError, r"keys \['a'\]"),
        (Dict(a=Discrete(3)), lambda: {"a": 1, "b": 1}, TypeError, r"keys \['a'\]"),
        (Dict(a=Discrete(3)), lambda: {"a": (1, 2)}, TypeError, r"space\['a'\]: 1, not 2"),
    ],
)
@pytest.mark.slow
def test_an_observation_that_does_not_fit_names_its_line(space, observe, error, words, compiled):
    task = variant(observation_space=space, observe=observe)
    with pytest.raises(error, match=f"{words}.*test_spaces.py, line"):
        batchsim.make(task, compiled=compiled).reset()


def test_a_mask_of_the_wrong_size_or_for_a_box_is_refused(compiled):
    with pytest.raises(TypeError, match="True or False for each action: 2, not 3"):
        batchsim.make(variant(action_mask=lambda: np.ones(3, bool)), compiled=compiled).reset()
    with pytest.raises(TypeError, match="action_mask needs Discrete or MultiDiscrete"):
        batchsim.make(variant(action_space=Box(0, 1, (1,)), action_mask=lambda: (True,)))


@pytest.mark.slow
def test_info_may_have_the_names_of_what_the_env_does_not_report(compiled):
    task = variant(Info=type("Info", (), {"action_mask": 7, "agent": 1}))
    env = batchsim.make(task, 2, compiled=compiled)
    env.reset()
    info = env.step([0, 1])[4]
    assert (env.agents, env.has_action_mask) == (None, False)
    assert (info["action_mask"].tolist(), info["agent"].tolist()) == ([7, 7], [1, 1])


def test_check_task_plays_only_legal_actions(compiled):
    def step(state, action):
        if not mask_at(10 * state.episode + state.ticks)[action]:
            raise ValueError("an illegal action")
        state.ticks += 1
        return 0.0, state.ticks == 3

    batchsim.check_task(type("Strict", (Clocks,), {"step": step}), 4, steps=12)


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"action_mask": lambda: (False, False)}, "allows no action"),
        (
            {"observation_space": Dict(a=Discrete(3)), "observe": lambda: {"a": 3}},
            r"observation\['a'\] is 3, but observation_space allows 0 to 2",
        ),
    ],
)
@pytest.mark.slow
def test_check_task_finds_an_empty_mask_and_a_choice_outside_its_space(members, words, compiled):
    with pytest.raises(ValueError, match=f"lane 0 .*{words}.*test_spaces.py, line"):
        batchsim.check_task(variant(**members), 2, steps=2)
