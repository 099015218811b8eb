"""A policy runs only through the wrappers that it was trained through."""

import copy
import functools
import logging
import time

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers as single
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorWrapper
from gymnasium.wrappers import vector

import batchsim
from batchsim.cli.main import main

TASK = "Pendulum-v1"
SMALL = {"rollout_steps": 8, "hidden": (3,), "total_steps": 96, "eval_episodes": 2}


def bare(lanes=4):
    return batchsim.make(TASK, lanes, max_episode_steps=5)


def lanes_of(wrap, kind=SyncVectorEnv):
    return kind([lambda: wrap(gymnasium.make(TASK, max_episode_steps=5))] * 2)


class Scaled(VectorWrapper):
    def __init__(self, env, seen=1.0, acted=1.0, paid=1.0):
        super().__init__(env)
        self._factors, self.paid = (seen, acted), paid
        self.steps, self.totals, self.size = 0, np.zeros(env.num_envs), env.num_envs
        self.weights = np.ones(env.num_envs)

    def step(self, actions):
        observations, rewards, *rest = self.env.step(actions * self._factors[1])
        observations *= self._factors[0]
        self.steps += 1
        self.totals[:] += rewards
        return observations, rewards * self.paid, *rest


class ScaledLane(gymnasium.Wrapper):
    def __init__(self, env, seen=1.0, paid=1.0, repeats=1):
        super().__init__(env)
        self.seen, self.paid, self.repeats = seen, paid, repeats

    def step(self, action):
        for _ in range(self.repeats):
            observation, reward, *rest = super().step(action)
        return observation * self.seen, reward * self.paid, *rest


def closing_over(factor):
    class Closed(gymnasium.ObservationWrapper):
        def __init__(self, env):
            super().__init__(env)
            self.start_time, self.logger = time.time_ns(), logging.getLogger(str(id(self)))

        def observation(self, seen):
            return seen * factor

    return Closed


def saved(env, folder, **arguments):
    batchsim.train_ppo(env, **SMALL | arguments).policy.save(folder / "p.npz")
    return batchsim.load_policy(folder / "p.npz")


def returns(policy, env):
    return batchsim.evaluate(policy, env, 2, seed=0).returns.tolist()


# Each makes a wrapped env from an argument.
CHANGING = {
    "a closure": lambda k: vector.TransformObservation(bare(), lambda seen: seen * k),
    "a global in nested code": lambda k: vector.TransformObservation(
        bare(), eval("lambda seen: next(seen * FACTOR for _ in 'x')", {"FACTOR": k})
    ),
    "code": lambda k: vector.TransformAction(
        bare(), (lambda a: a * 2) if k == 2 else lambda a: a / 2
    ),
    "a ufunc": lambda k: vector.TransformAction(bare(), np.negative if k == 2 else lambda a: a / 2),
    "a class's closure": lambda k: lanes_of(closing_over(k)),
    "a partial": lambda k: vector.TransformAction(bare(), functools.partial(np.multiply, k)),
    "Gymnasium's": lambda k: vector.RescaleObservation(bare(), np.float32(-k), np.float32(k)),
    "own observations": lambda k: Scaled(vector.NormalizeReward(Scaled(bare(), paid=3)), seen=k),
    "own actions": lambda k: Scaled(bare(), acted=k),
    "a lane's": lambda k: lanes_of(lambda env: single.DelayObservation(env, k)),
    "a lane's own": lambda k: lanes_of(lambda env: ScaledLane(env, seen=k)),
    "repeats": lambda k: lanes_of(lambda env: ScaledLane(env, repeats=k)),
    "skipping": lambda k: lanes_of(lambda env: single.MaxAndSkipObservation(env, k)),
    "from_gymnasium": lambda k: lanes_of(lambda env: ScaledLane(env, k), batchsim.from_gymnasium),
}


@pytest.mark.parametrize("name", CHANGING)
def test_the_same_wrapper_with_the_same_arguments_is_needed(name, tmp_path):
    make = CHANGING[name]
    policy = saved(env := make(2), tmp_path)
    (wrapper,) = policy.wrappers
    assert np.isfinite([returns(policy, each) for each in (env, make(2))]).all()
    for other, message in ((bare(), "which this env lacks"), (make(3), "and the env's has")):
        for run in (returns, lambda policy, env: batchsim.collect(env, policy.exploring(0), 1)):
            with pytest.raises(ValueError, match=f"trained through {wrapper}.*{message}"):
                run(policy, other)
    assert returns(policy.ignoring("wrappers"), bare()) == returns(
        lambda seen: policy(seen), bare()
    )
    for export in (policy.to_torch, lambda: policy.to_onnx(tmp_path / "p.onnx")):
        with pytest.raises(ValueError, match=wrapper):
            export()


@pytest.mark.parametrize("name", CHANGING)
def test_nor_may_one_be_added(name, tmp_path):
    with pytest.raises(ValueError, match="trained without the env's"):
        returns(saved(bare(), tmp_path), CHANGING[name](2))


@pytest.mark.parametrize(
    "make",
    [
        lambda: vector.RecordEpisodeStatistics(vector.NormalizeReward(bare())),
        lambda: vector.FlattenObservation(vector.ClipReward(bare(), -1, 1)),
        lambda: Scaled(Scaled(bare(), paid=2), paid=0.1),
        lambda: lanes_of(lambda env: single.NormalizeReward(ScaledLane(env, paid=2))),
    ],
)
def test_wrappers_of_rewards_and_statistics_do_not_matter(make, tmp_path):
    policy = saved(env := make(), tmp_path)
    assert policy.wrappers == ()
    assert returns(policy, bare()) == returns(lambda seen: policy(seen), bare())
    plain = saved(bare(), tmp_path)
    assert len(returns(plain, make())) == 2
    assert "step" not in {*vars(env), *vars(env.unwrapped)}


def test_nor_do_the_number_of_lanes_and_a_wrapper_s_state(tmp_path):
    policy = saved(Scaled(bare(4), seen=2), tmp_path)
    assert returns(policy, Scaled(bare(2), seen=2)) == returns(policy, Scaled(bare(3), seen=2))


def test_a_wrapper_may_make_another_library_s_env_fit():
    policy = batchsim.train_ppo(TASK, frame_stack=2, total_steps=1).policy
    stacked = lanes_of(lambda env: single.FlattenObservation(single.FrameStackObservation(env, 2)))
    own = batchsim.make(TASK, 2, frame_stack=2, max_episode_steps=5)
    np.testing.assert_allclose(returns(policy, stacked), returns(policy, own), 1e-4)


class Centred(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self._n, self.running_mean, self.std = 0, np.zeros(3), np.ones(3)

    def observation(self, seen):
        self._n += 1
        self.running_mean += (seen - self.running_mean) / self._n
        return (seen - self.running_mean).astype(np.float32)


NORMALISED = {
    "own": lambda: lanes_of(Centred),
    "batch": lambda: vector.NormalizeObservation(bare()),
    "lanes": lambda: lanes_of(single.NormalizeObservation),
}


@pytest.mark.parametrize("name", NORMALISED)
def test_statistics_must_be_those_of_training(name, tmp_path):
    make = NORMALISED[name]
    run = batchsim.train_ppo(env := make(), eval_every=32, checkpoint=tmp_path / "run", **SMALL)
    policy = batchsim.load_policy(tmp_path / "run")
    for each in (policy, run.best_policy, policy):  # They move on with each evaluation.
        assert returns(each, copy.deepcopy(env)) == returns(each, env)
    with pytest.raises(ValueError, match=f"{policy.wrappers[0]} with other statistics"):
        returns(policy, fresh := make())
    policy.restore_statistics(fresh)
    assert returns(policy, fresh) != returns(policy, fresh)
    assert batchsim.train_ppo(make(), total_steps=160, resume=tmp_path / "run").steps >= 160


def test_statistics_may_be_copied_by_hand_or_restored_but_not_changed(tmp_path):
    envs = env, by_hand, restored = [NORMALISED["batch"]() for _ in range(3)]
    policy = saved(env, tmp_path)
    by_hand.obs_rms.mean, by_hand.obs_rms.var = env.obs_rms.mean, env.obs_rms.var
    policy.restore_statistics(restored)
    for each in envs:
        each.update_running_mean = False
    assert returns(policy, env) == returns(policy, by_hand) == returns(policy, restored)
    restored.obs_rms.mean[:] += 1
    with pytest.raises(ValueError, match="other statistics"):
        returns(policy, restored)


def test_a_trial_is_evaluated_with_its_own_statistics():
    lazy, eager = (
        batchsim.sweep(NORMALISED["batch"](), [0], progress=False, eval_every=every, **SMALL)[0]
        for every in (0, 10**6)
    )
    assert np.isfinite([lazy.eval_return, eager.eval_return]).all()


def paid_and_normalised(env):
    return single.NormalizeObservation(ScaledLane(env, paid=2))


@pytest.mark.slow
def test_lanes_in_other_processes_are_no_different(tmp_path):
    wraps = (paid_and_normalised, paid_and_normalised, functools.partial(ScaledLane, seen=2))
    env, fresh, scaled, plain = envs = [lanes_of(w, AsyncVectorEnv) for w in (*wraps, lambda e: e)]
    try:
        policy = saved(env, tmp_path)
        assert (policy.wrappers, len(returns(policy, env))) == (("NormalizeObservation",), 2)
        for other, message in ((fresh, "other statistics"), (plain, "lacks")):
            with pytest.raises(ValueError, match=message):
                returns(policy, other)
        policy.restore_statistics(fresh)
        assert len(returns(policy, fresh)) == 2
        assert saved(scaled, tmp_path).wrappers == ("ScaledLane",)
    finally:
        for each in envs:
            each.close()


def test_commands_refuse_unless_told_to_ignore_them(tmp_path, monkeypatch, capsys):
    pytest.importorskip("onnx")
    monkeypatch.chdir(tmp_path)
    saved(NORMALISED["batch"](), tmp_path)
    for line in ("eval p.npz --episodes 1", "render p.npz --steps 1", "export p.npz"):
        assert main(line.split()) == 1
        assert "NormalizeObservation" in capsys.readouterr().err
        assert main([*line.split(), "--ignore", "wrappers"]) == 0
