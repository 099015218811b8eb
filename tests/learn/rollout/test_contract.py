"""`collect` with structured observations, masks, agents and infos."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import VectorWrapper
from learn.rollout.games import Corridor, Herd, Nim, last_legal, pick, transitions
from learn.toys import KINDS, assert_same_rollouts, clocks, zeros
from modes import COMPILED

import batchsim
from batchsim.engine.protocol import MODES

TAXI = next(name for name in gymnasium.registry if name.startswith("Taxi-"))
every_mode = pytest.mark.parametrize("mode", MODES)
every_compiled = pytest.mark.parametrize("compiled", COMPILED)
every_task = pytest.mark.parametrize("task", [Corridor, Herd, Nim])


def started(task, lanes=3, **options):
    env = batchsim.make(task, lanes, **options)
    env.reset(seed=4)
    return env


@every_compiled
@every_mode
@every_task
@pytest.mark.parametrize("stack", [pytest.param(1, marks=pytest.mark.slow), 2])
def test_rows_equal_a_plain_loop(task, mode, stack, compiled):
    options = {"frame_stack": stack, "max_episode_steps": 3}
    env = started(task, autoreset_mode=mode, compiled=compiled, **options)
    rollout, rows = None, []
    for _ in range(2):
        rollout = batchsim.collect(env, last_legal(env), 7, rollout)
        expected = transitions(task, 4 + 2, len(rows) + rollout.valid[:, 2].sum(), **options)
        for row in np.flatnonzero(rollout.valid[:, 2]):
            for name, value in expected[len(rows)].items():
                found = pick(getattr(rollout, name), (row, 2))
                np.testing.assert_equal(found, pick(value, 0), name)
            rows.append(row)
    assert env.single_observation_space.contains(
        pick(rollout.next_observations, (0, 0, 0)[: 3 if task is Herd else 2])
    )


@every_mode
@every_task
@pytest.mark.parametrize("lanes", [19, pytest.param(9001, marks=pytest.mark.slow)])
def test_the_built_in_policy_fills_the_same_rows_in_every_way(task, mode, lanes):
    policy = batchsim.train_ppo(task, total_steps=1, frame_stack=2).policy
    options = {"autoreset_mode": mode, "frame_stack": 2, "num_threads": 2}
    whole, by_calls, wrapped = (started(task, lanes, **options) for _ in range(3))
    rollout = batchsim.collect(whole, policy.exploring(1), 12)
    assert_same_rollouts(rollout, batchsim.collect(by_calls, policy.exploring(1).__call__, 12))
    assert_same_rollouts(rollout, batchsim.collect(VectorWrapper(wrapped), policy.exploring(1), 12))
    places = rollout.actions + ([0, 2] if task is Herd else int(task is Corridor))
    places = places if task is Herd else places[..., None]
    assert np.take_along_axis(rollout.action_masks, places, -1).all()
    assert np.isfinite(rollout.extras["log_probs"]).all()


@every_compiled
@every_mode
@pytest.mark.parametrize("task", [Herd, Nim])
def test_each_agent_s_return_is_the_sum_of_its_rewards(task, mode, compiled):
    env = started(task, 1, autoreset_mode=mode, frame_stack=2, compiled=compiled)
    parts = [batchsim.collect(env, last_legal(env), steps) for steps in (2, 9, 1, 8)]
    expected, total = [], 0
    for row in transitions(task, 4, sum(part.valid.sum() for part in parts)):
        total = total + row["rewards"][0]
        if row["terminated"] or row["truncated"]:
            expected, total = [*expected, total], 0
    assert len(expected) > 2
    np.testing.assert_array_equal(np.concatenate([p.episode_returns for p in parts]), expected)


@every_compiled
def test_a_policy_is_told_who_is_to_move(compiled):
    def policy(observations, agent):
        return zeros(observations), {"agent": agent}

    rollout = batchsim.collect(started(Nim, compiled=compiled), policy, 4)
    assert rollout.extras["agent"][:, 0].tolist() == rollout.agents[:, 0].tolist() == [0, 1, 0, 1]
    batchsim.collect(started(Nim, compiled=compiled), lambda seen, agent=zeros: agent(seen), 1)


@every_compiled
def test_an_empty_mask_is_an_error_only_while_the_episode_runs(compiled):
    env = started(Corridor, compiled=compiled)
    rollout = batchsim.collect(env, last_legal(env), 8)
    assert not rollout.valid.all()
    assert rollout.action_masks[~rollout.valid].all()

    policy = batchsim.train_ppo(env, total_steps=1, rollout_steps=2).policy
    for each in (last_legal(env), policy):
        env.reset()
        env.set_attr("place", [0, 4, 0])
        with pytest.raises(ValueError, match="lane 1: the action mask allows no action"):
            batchsim.collect(env, each, 3)


def test_a_policy_that_needs_a_mask_is_refused_without_one():
    with pytest.raises(TypeError, match="needs an action_mask"):
        batchsim.collect(clocks("batchsim", [3]), lambda seen, action_mask: zeros(seen), 1)
    batchsim.collect(clocks("batchsim", [3]), lambda seen, action_mask=None: zeros(seen), 1)


@every_mode
@pytest.mark.parametrize("kind", ["sync", "from_gymnasium"])
def test_gymnasium_s_masks_are_found_in_its_infos(mode, kind):
    makers = [lambda: gymnasium.make(TAXI, max_episode_steps=4)] * 3
    if kind == "sync":
        env = gymnasium.vector.SyncVectorEnv(makers, autoreset_mode=MODES[mode])
    else:
        env = batchsim.from_gymnasium(makers, autoreset_mode=mode)
    mask_of = np.vectorize(makers[0]().unwrapped.action_mask, signature="()->(n)")
    for seed in range(2):
        env.reset(seed=seed)
        rollout = batchsim.collect(env, last_legal(env), 11)
        np.testing.assert_array_equal(rollout.action_masks, mask_of(rollout.observations))


def test_a_policy_without_masks_goes_on_from_a_reset_made_elsewhere():
    env = gymnasium.make_vec(TAXI, 2, "sync")
    rollout = batchsim.collect(env, zeros, 2)
    start, _ = env.reset(seed=0)
    np.testing.assert_array_equal(batchsim.collect(env, zeros, 2, rollout).observations[0], start)


@every_mode
def test_gymnasium_s_dict_observations_keep_their_final_ones(mode):
    def make():
        env = gymnasium.make("CartPole-v1", max_episode_steps=3)
        return gymnasium.wrappers.TimeAwareObservation(env, flatten=False)

    env = gymnasium.vector.SyncVectorEnv([make] * 2, autoreset_mode=MODES[mode])
    rollout = batchsim.collect(env, lambda seen: zeros(seen["obs"]), 8)
    times = rollout.next_observations["time"][rollout.valid[:, 0], 0, 0]
    assert times.tolist()[:6] == [1, 2, 3, 1, 2, 3]


@every_compiled
@every_mode
def test_infos_are_those_of_the_step_taken(mode, compiled):
    env, wrapped = (started(Corridor, autoreset_mode=mode, compiled=compiled) for _ in range(2))
    wrapped, rollout = VectorWrapper(wrapped), None
    for names in (["moved"], ["moved", "left"], ["moved", "left"]):
        rollout = batchsim.collect(env, last_legal(env), 9, rollout, infos=names)
        assert_same_rollouts(rollout, batchsim.collect(wrapped, last_legal(env), 9, infos=names))
    real, fuel = rollout.valid, rollout.next_observations["fuel"][..., 0]
    np.testing.assert_array_equal(rollout.infos["moved"][real], rollout.actions[real])
    np.testing.assert_array_equal(rollout.infos["left"][real], fuel[real])
    assert batchsim.collect(env, last_legal(env), 9, rollout).infos == {}


@every_mode
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind in ("sync", "from_gymnasium")])
def test_infos_of_python_envs_survive_a_reset(kind, mode):
    rollout = batchsim.collect(clocks(kind, [2, 3], mode), zeros, 7, infos="t")
    expected = np.where(rollout.valid, rollout.next_observations[..., 0], 0)
    np.testing.assert_array_equal(rollout.infos["t"], expected)


def test_an_unknown_info_is_named():
    with pytest.raises(ValueError, match="Did you mean 'moved'"):
        batchsim.collect(started(Corridor, compiled=False), zeros, 1, infos=["move"])
    with pytest.raises(ValueError, match="info\\['time'\\]"):
        batchsim.collect(clocks("sync", [2]), zeros, 1, infos=["time"])


def test_a_torch_module_gets_a_dict_of_tensors_and_a_mask():
    torch = pytest.importorskip("torch")

    class First(torch.nn.Module):
        def forward(self, observations, action_mask):
            assert observations["image"].dtype == torch.uint8
            return action_mask.int().argmax(1) - 1, {"fuel": observations["fuel"]}

    rollout = batchsim.collect(started(Corridor, compiled=False), First(), 3)
    np.testing.assert_array_equal(rollout.actions, rollout.action_masks.argmax(2) - 1)
    np.testing.assert_allclose(rollout.extras["fuel"], rollout.observations["fuel"], rtol=1e-6)
