"""`to_sb3` offers its callers what DummyVecEnv offers."""

from functools import partial

import gymnasium
import numpy as np
import pytest
from engine.wide import PARTS, Choir, Clocks, Dice, Relay, clock_of
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit, TransformReward

import batchsim
from batchsim.interop.single import SingleEnv

pytest.importorskip("stable_baselines3")

from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

LENGTHS = [2, 3]
SAME_STEP = gymnasium.vector.AutoresetMode.SAME_STEP
OF_MAKERS = {
    "python": partial(batchsim.from_gymnasium, autoreset_mode=SAME_STEP),
    "sync": partial(gymnasium.vector.SyncVectorEnv, autoreset_mode=SAME_STEP),
}


def ours(task, lanes=2, **options):
    env = batchsim.make(task, lanes, autoreset_mode=SAME_STEP, compiled=False, **options)
    return batchsim.to_sb3(env)


def transcript(env, steps=8):
    env.seed(0)
    rows = [(env.reset(), list(env.reset_infos))]
    for step in range(steps):
        *outcome, infos = env.step(np.full(env.num_envs, step % 2))
        for info in infos:
            info.get("episode", {}).pop("t", None)
        rows.append((*outcome, infos, list(env.reset_infos)))
    return rows


@pytest.mark.parametrize("key", [None, *PARTS])
def test_every_kind_of_observation_and_its_masks(key):
    task = clock_of(key) if key else Clocks
    makers = [lambda n=n: Monitor(SingleEnv(task, compiled=False, length=n)) for n in LENGTHS]
    wanted = transcript(DummyVecEnv(makers))
    np.testing.assert_equal(transcript(ours(task, length=LENGTHS, copy=False)), wanted)
    for make in OF_MAKERS.values():
        np.testing.assert_equal(transcript(batchsim.to_sb3(make(makers))), wanted)


def test_a_tuple_of_observations():
    makers = [lambda: Monitor(gymnasium.make("Blackjack-v1"))] * 2
    env = batchsim.to_sb3(OF_MAKERS["python"](makers))
    np.testing.assert_equal(transcript(env), transcript(DummyVecEnv(makers)))


class Lives(gymnasium.Wrapper):
    """Ends an episode at every step, while the game inside goes on."""

    is_over = True

    def reset(self, **options):
        self.seen = self.env.reset(**options)[0] if self.is_over else self.seen
        return self.seen, {}

    def step(self, action):
        self.seen, reward, self.is_over, _, info = self.env.step(action)
        return self.seen, reward, True, False, info


@pytest.mark.parametrize("kind", OF_MAKERS)
@pytest.mark.parametrize("recorder", [Monitor, RecordEpisodeStatistics])
@pytest.mark.parametrize("outer", [Lives, lambda env: TransformReward(env, lambda r: r / 8)])
def test_an_inner_monitor_has_the_last_word(kind, recorder, outer):
    makers = [lambda: outer(recorder(SingleEnv(Clocks, compiled=False)))] * 2
    env = batchsim.to_sb3(OF_MAKERS[kind](makers))
    np.testing.assert_equal(transcript(env), transcript(DummyVecEnv(makers)))
    assert env.env_is_wrapped(Lives) == [outer is Lives] * 2


def test_a_python_envs_info_arrives_as_it_was_given():
    class Says(gymnasium.Wrapper):
        def step(self, action):
            said = {"first": self.said, "_first": 0, "TimeLimit.truncated": True}
            return *self.env.step(action)[:4], said

    def maker(said):
        env = Says(Monitor(SingleEnv(Clocks, compiled=False)))
        env.said = said
        return env

    makers = [partial(maker, said) for said in (True, 3, np.float32(0.1))]
    envs = (batchsim.to_sb3(OF_MAKERS["python"](makers)), DummyVecEnv(makers))
    for env in envs:
        env.reset()
    got, wanted = (repr(env.step(np.zeros(3, int))[3]) for env in envs)
    assert got == wanted


def test_each_lane_has_an_info_of_its_own():
    env = ours(Dice)
    env.reset()
    infos = env.step([0, 0])[3]
    infos[0].clear()
    assert [infos[1], *env.step([0, 0])[3]] == [{"TimeLimit.truncated": False}] * 3


def test_each_python_env_is_reset_once_with_its_own_options():
    makers = [lambda: Monitor(gymnasium.make("CartPole-v1"))] * 2
    starts = []
    for env in (batchsim.to_sb3(OF_MAKERS["python"](makers)), DummyVecEnv(makers)):
        env.seed(1), env.reset()
        env.set_options([{"low": 0.1, "high": 0.2}, {}])
        starts.append(env.reset())
    np.testing.assert_array_equal(*starts)


def test_every_setter_takes_effect():
    env = ours(Dice, 4)
    env.reset()
    env.env_method("set_scale", 2.0, indices=0)
    env.env_method("set_wrapper_attr", "scale", 3.0, indices=[1])
    env.env_method("set_wrapper_attr", name="scale", value=4.0, indices=2)
    env.envs[3].unwrapped.scale = 5.0
    assert env.get_attr("scale") == env.env.get_attr("scale").tolist() == [2, 3, 4, 5]
    env.set_attr("weights", [1.0, 2.0, 3.0, 4.0])  # As long as the batch, and still one value.
    env.set_attr("weights", 0.5, indices=-1)
    np.testing.assert_array_equal(env.get_attr("weights"), [[1, 2, 3, 4]] * 3 + [[0.5] * 4])
    for name, value in [("scale", [1.0, 2.0, 3.0, 4.0]), ("scael", 1.0), ("sides", 1)]:
        with pytest.raises(ValueError, match=name):
            env.set_attr(name, value)
    with pytest.raises(ValueError, match="masked"):
        env.set_attr("scale", np.ma.masked, indices=0)
    env.envs[1].weights[2] = 9.0
    assert env.env.get_attr("weights")[:, 2].tolist() == [3, 9, 3, 0.5]


@pytest.mark.parametrize(
    "reset",
    [
        lambda env: env.env_method("reset", seed=4, indices=1)[0],
        lambda env: env.envs[1].reset(seed=4),
    ],
)
def test_one_lane_can_be_reset_and_placed(reset):
    env = ours("CartPole-v1", max_episode_steps=3)
    env.reset(), env.step([0, 0])
    observation, _ = reset(env)
    np.testing.assert_array_equal(observation, gymnasium.make("CartPole-v1").reset(seed=4)[0])
    env.set_attr("state", [0, 0, 0.1, 0], indices=0)
    assert env.get_attr("state", 0)[0].tolist() == [0, 0, 0.1, 0]
    infos = [env.step([0, 0])[3] for _ in range(3)]
    assert (infos[1][0]["episode"]["l"], infos[2][1]["episode"]["l"]) == (3, 3)
    assert env.env_is_wrapped(TimeLimit) == [True, True]


@pytest.mark.parametrize("task", [Choir, Relay])
def test_agents_are_refused(task):
    with pytest.raises(TypeError, match=r"3 agents.*to_pettingzoo"):
        ours(task)


@pytest.mark.slow
def test_maskable_ppo_obeys_the_masks():
    contrib = pytest.importorskip("sb3_contrib")
    from sb3_contrib.common.maskable.evaluation import evaluate_policy

    class Strict(clock_of("vector")):
        def step(state, action):
            assert action != (10 * state.episode + state.ticks) % 4
            state.ticks += 1
            return action, state.ticks == 3

    env = VecNormalize(ours(Strict, 8))
    model = contrib.MaskablePPO("MlpPolicy", env, n_steps=16, seed=0, device="cpu").learn(256)
    stored = model.rollout_buffer
    assert (stored.action_masks.reshape(-1, 4).sum(axis=1) == 3).all()
    assert evaluate_policy(model, env, 8, return_episode_rewards=True)[1] == [3] * 8
