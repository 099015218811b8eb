"""An env under the wrappers that CleanRL's scripts use."""

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.spaces import Box

import batchsim
from batchsim.cli.main import main

SMALL = {"num_envs": 4, "rollout_steps": 16, "hidden": (4,), "eval_episodes": 4}


class Gauge(gymnasium.Env):
    """Its observations lie near 100."""

    observation_space, action_space = Box(0, 200, (1,)), Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._seen(), {}

    def step(self, action):
        self.steps += 1
        return self._seen(), float(action[0]), self.steps == 5, False, {}

    def _seen(self):
        return np.float32([100 + self.np_random.normal()])


def clipped():
    return wrappers.ClipAction(wrappers.RecordEpisodeStatistics(Gauge()))


def normalised():
    return wrappers.NormalizeObservation(clipped())


def in_python(build):
    return gymnasium.vector.SyncVectorEnv([build] * 2)


def test_a_policy_keeps_the_statistics_of_its_observations(tmp_path, capsys):
    path = tmp_path / "run.npz"
    batchsim.train_ppo(normalised, total_steps=256, eval_every=64, checkpoint=path, **SMALL)
    run = batchsim.train_ppo(normalised, total_steps=512, resume=path)
    run.best_policy.save(path := tmp_path / "policy.npz")
    policy = batchsim.load_policy(path)
    assert policy.wrappers == ("NormalizeObservation",)
    with pytest.raises(ValueError, match="NormalizeObservation"):
        policy.to_onnx(tmp_path / "policy.onnx")
    for env in (batchsim.make(normalised, 2), in_python(normalised)):
        with pytest.raises(ValueError, match="restore_statistics"):
            batchsim.evaluate(policy, env, 2)
        policy.restore_statistics(env)
        assert batchsim.evaluate(policy, env, 2).lengths.tolist() == [5, 5]
        for each in env.get_attr("obs_rms"):
            assert each.count > 20
            assert each.mean == pytest.approx(100, abs=1)
    assert not main(["eval", str(path), f"{__file__}:normalised", "--episodes", "2"])
    assert "mean return" in capsys.readouterr().out


def test_other_wrappers_are_part_of_the_task():
    policy = batchsim.train_ppo(clipped, total_steps=64, **SMALL).policy
    assert policy.wrappers == ()
    assert batchsim.evaluate(policy, in_python(clipped), 2).lengths.tolist() == [5, 5]


def test_the_time_that_an_episode_took_is_no_fault(capsys):
    batchsim.check_task(clipped, steps=30)
    assert "Error" not in capsys.readouterr().out


def test_mistakes_are_told_what_to_write():
    class Old(Gauge):
        def reset(self):
            return self._seen()

    class Scaled(Gauge):
        def __init__(self, scale):
            self.scale = float(scale)

    with pytest.raises(TypeError, match=r"Write reset\(self, \*, seed=None"):
        batchsim.make(Old)
    with pytest.raises(TypeError, match=r"subclass of gymnasium\.Env"):
        batchsim.make(type("Plain", (), {"step": Gauge.step}))
    with pytest.raises(TypeError, match="all of scale"):
        batchsim.make(Scaled, 2, scale=[1, 2])
    with pytest.raises(AttributeError, match="no attribute 'sen'"):
        batchsim.make(Gauge, compiled=False).call("sen", 1)
