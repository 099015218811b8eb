"""Several agents in a lane, together and by turns."""

import copy

import numpy as np
import pytest
from engine.wide import Choir, Relay
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from modes import COMPILED
from stepping import MODES, assert_identical, play

import batchsim

pytestmark = pytest.mark.parametrize("compiled", COMPILED)


@pytest.mark.parametrize("mode", MODES)
def test_agents_together_each_have_a_stack_a_mask_and_a_reward(mode, compiled):
    env = batchsim.make(Choir, 2, frame_stack=2, autoreset_mode=mode, compiled=compiled)
    assert (env.single_action_space, env.single_observation_space.shape) == (
        Choir.action_space,
        (4,),
    )
    env.action_space.seed(0)
    env.reset(seed=0)
    totals, agent = env.get_attr("totals"), np.tile(np.arange(3), (2, 1))
    for count in range(1, 5):
        actions = env.action_space.sample()
        observations, rewards, terminated, truncated, info = env.step(actions)
        assert observations in env.observation_space
        if mode == "same_step":
            observations, info = info["final_obs"], info["final_info"]
        wanted = np.stack([agent, totals, agent, totals := totals + actions], axis=-1)
        assert_identical((observations, rewards), (np.float32(wanted), np.float64(totals)))
        assert_identical(info["action_mask"], np.arange(3) != (totals + agent)[..., None] % 3)
        assert (terminated.tolist(), truncated.tolist()) == ([False] * 2, [count == 4] * 2)
    if mode != "same_step":
        assert_identical(env.step(actions)[1], np.zeros((2, 3)))
    if mode != "disabled":
        assert env.observations[:, 1:].tolist() == [[[1, 0, 1, 0], [2, 0, 2, 0]]] * 2
    assert_identical(env.observe(1), (env.observations[:, 1], env.action_masks()[:, 1]))


@pytest.mark.parametrize(
    ("space", "good", "bad"),
    [
        (Discrete(3, start=1), 3, 0),
        (MultiDiscrete([2, 5]), [1, 4], [4, 1]),
        (Box(-1, 1, (2,)), [0.5, 0.5], [0.5, np.nan]),
    ],
)
@pytest.mark.slow
def test_every_agents_action_is_checked(space, good, bad, compiled):
    members = {"action_space": space, "action_mask": None, "step": lambda action: (1, False)}
    env = batchsim.make(type("Variant", (Choir,), members), 2, compiled=compiled)
    env.reset()
    assert env.step([[good] * 3] * 2)[1].tolist() == [[1, 1, 1]] * 2
    with pytest.raises(ValueError, match="lane 1: the action"):
        env.step([[good] * 3, [good, good, bad]])
    with pytest.raises(ValueError, match="one for each agent of each lane"):
        env.step([good] * 2)


@pytest.mark.slow
def test_every_agents_action_is_rescaled(compiled):
    class Pushes(Choir):
        action_space, action_mask = Box(np.float32([0, -2]), np.float32([1, 2])), None

        def step(action):
            return action[:, 0] + action[:, 1], False

    env = batchsim.make(Pushes, rescale_action=(0, 8), compiled=compiled)
    env.reset()
    assert env.step([[[0, 0], [4, 8], [8, 4]]])[1].tolist() == [[-2, 2.5, 1]]


@pytest.mark.parametrize(
    ("observe", "wanted"),
    [
        (lambda: (1, 2), [[1, 2]] * 3),
        (lambda: np.arange(6).reshape(3, 2), [[0, 1], [2, 3], [4, 5]]),
    ],
)
@pytest.mark.slow
def test_without_agent_observe_gives_one_view_for_all_or_all_views(observe, wanted, compiled):
    env = batchsim.make(type("Variant", (Choir,), {"observe": observe}), compiled=compiled)
    assert env.reset()[0].tolist() == [wanted]


@pytest.mark.parametrize("mode", MODES)
def test_with_turns_a_stack_holds_only_what_its_agent_has_seen(mode, compiled):
    env = batchsim.make(Relay, 3, frame_stack=3, autoreset_mode=mode, compiled=compiled)
    rng, seen = np.random.default_rng(0), [{} for _ in range(3)]

    def check(observations, info, lanes, starts):
        for lane in np.flatnonzero(lanes):
            agent, times = info["agent"][lane], observations["time"][lane].tolist()
            if starts[lane]:
                seen[lane].clear()
                assert times[-1] == 0
            history = seen[lane].setdefault(agent, times[-1:] * 2)
            history.append(times[-1])
            assert times == history[-3:]
            assert observations["secret"][lane].tolist() == [[50 + agent]] * 3
            assert info["action_mask"][lane].tolist() == [True, True, agent == 0]

    every, none = np.ones(3, bool), np.zeros(3, bool)
    check(*env.reset(seed=0), every, every)
    for _ in range(25):
        movers, waiting = env.current_agents, env.ended
        observations, rewards, terminated, _, info = env.step(rng.integers(3, size=3))
        wanted = np.where(np.arange(3) == movers[:, None], 2.0, -1.0) * ~waiting[:, None]
        np.testing.assert_array_equal(rewards, wanted)
        if mode == "same_step":
            check(info["final_obs"], info["final_info"], terminated, none)
        check(observations, info, every, info["first"])
        if mode == "disabled":
            check(*env.reset(options={"reset_mask": terminated}), terminated, every)
        np.testing.assert_array_equal(env.current_agents, env.get_attr("holder"))


def test_observing_an_agent_out_of_turn_changes_nothing(compiled):
    env = batchsim.make(Relay, frame_stack=3, compiled=compiled)
    first = env.reset(seed=0)[1]["agent"][0]
    play(env, [[0], [1], [0]])
    control = copy.deepcopy(env)
    views = [env.observe((first + place) % 3) for place in range(3)]
    assert [view["time"].tolist() for view, _ in views] == [[[0, 1, 3]], [[2, 2, 3]], [[3, 3, 3]]]
    assert [env.observe(agent)[1][0, 2] for agent in range(3)] == [True, False, False]
    assert_identical(play(env, [[1]] * 9), play(control, [[1]] * 9))


@pytest.mark.slow
def test_a_turn_or_a_reward_that_does_not_fit_names_its_line(compiled):
    with pytest.raises(ValueError, match=r"lane 0 .* 0 to 2, not 3.*test_agents.py, line"):
        batchsim.make(type("T", (Relay,), {"next_agent": lambda: 3}), compiled=compiled).reset()
    with pytest.raises(TypeError, match="needs a function next_agent"):
        batchsim.make(type("T", (Relay,), {"next_agent": None}))

    def two_rewards():
        env = batchsim.make(
            type("T", (Relay,), {"step": lambda: ((1, 2), False)}), compiled=compiled
        )
        env.reset()
        env.step([0])

    with pytest.raises(TypeError, match=r"one for each.*test_agents.py, line"):
        two_rewards()


@pytest.mark.parametrize("task", [Choir, Relay])
@pytest.mark.slow
def test_check_task_takes_agents(task, compiled):
    batchsim.check_task(task, 4, steps=10)
