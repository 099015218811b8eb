"""`to_sb3` against Stable-Baselines3 itself, with its own VecEnv as the reference."""

import copy

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import batchsim

sb3 = pytest.importorskip("stable_baselines3")
torch = pytest.importorskip("torch")

from stable_baselines3.common.callbacks import EvalCallback  # noqa: E402
from stable_baselines3.common.env_util import make_vec_env  # noqa: E402
from stable_baselines3.common.evaluation import evaluate_policy  # noqa: E402
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize  # noqa: E402

LIMIT = 14  # Random CartPole episodes then end in all three ways: a fall, the limit, and both.
SAME_STEP = gymnasium.vector.AutoresetMode.SAME_STEP


@pytest.fixture(autouse=True)
def one_torch_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def ours(task="CartPole-v1", lanes=4, **options):
    return batchsim.to_sb3(batchsim.make(task, lanes, autoreset_mode="same_step", **options))


def theirs(task="CartPole-v1", lanes=4, **options):
    return make_vec_env(lambda: gymnasium.make(task, **options), lanes)


def python_cartpole():
    return gymnasium.make("CartPole-v1", max_episode_steps=LIMIT)


class Bare:
    """The BatchSteppable protocol and nothing more."""

    def __init__(self, env):
        for name in ("num_envs", "autoreset_mode", "reset_batch", "step_batch"):
            setattr(self, name, getattr(env, name))
        self.single_observation_space = env.single_observation_space
        self.single_action_space = env.single_action_space


def batch(**options):
    return batchsim.make(
        "CartPole-v1", 4, autoreset_mode=SAME_STEP, max_episode_steps=LIMIT, **options
    )


BATCHES = {
    "plain": batch,
    "reused buffers": lambda: batch(copy=False),
    "wrapped": lambda: gymnasium.wrappers.vector.ClipReward(batch(), 0.0, 1.0),
    "bare": lambda: Bare(batch()),
    "python": lambda: batchsim.from_gymnasium([python_cartpole] * 4, autoreset_mode=SAME_STEP),
    "sync": lambda: gymnasium.vector.SyncVectorEnv([python_cartpole] * 4, autoreset_mode=SAME_STEP),
}


def record(env):
    """Nothing is copied, so an array that changed later would show."""
    env.seed(7)
    actions = np.random.default_rng(0).integers(2, size=(150, 4))
    return env.reset(), [env.step(row) for row in actions]


def assert_same_play(env, reference):
    (start, steps), (wanted_start, wanted_steps) = record(env), record(reference)
    np.testing.assert_allclose(start, wanted_start, atol=1e-4)
    timeouts = set()
    for step, wanted in zip(steps, wanted_steps, strict=True):
        for got, expected in zip(step[:3], wanted[:3], strict=True):
            np.testing.assert_allclose(got, expected, atol=1e-4, strict=True)
        for done, info, expected in zip(step[2], step[3], wanted[3], strict=True):
            assert info.keys() == expected.keys()
            assert info["TimeLimit.truncated"] is expected["TimeLimit.truncated"]
            if done:
                key = "terminal_observation"
                np.testing.assert_allclose(info[key], expected[key], atol=1e-4, strict=True)
                assert [info["episode"][k] for k in "rl"] == [expected["episode"][k] for k in "rl"]
                timeouts.add((info["episode"]["l"] == LIMIT, info["TimeLimit.truncated"]))
    assert timeouts == {(False, False), (True, False), (True, True)}


@pytest.mark.parametrize("kind", BATCHES)
def test_steps_equal_make_vec_envs(kind):
    assert_same_play(batchsim.to_sb3(BATCHES[kind]()), theirs(max_episode_steps=LIMIT))


@pytest.mark.parametrize("wrap", [VecNormalize, lambda env: VecFrameStack(env, 3)])
def test_its_wrappers_see_the_same(wrap):
    assert_same_play(wrap(batchsim.to_sb3(batch())), wrap(theirs(max_episode_steps=LIMIT)))


def test_ppo_bootstraps_time_outs_as_on_gymnasiums_envs():
    buffers = []
    for make in (ours, theirs):
        env = make("Pendulum-v1", max_episode_steps=5)
        model = sb3.PPO("MlpPolicy", env, n_steps=16, n_epochs=1, seed=0, device="cpu").learn(64)
        buffers.append(model.rollout_buffer)
    np.testing.assert_allclose(buffers[0].rewards, buffers[1].rewards, atol=1e-4)
    np.testing.assert_allclose(buffers[0].advantages, buffers[1].advantages, atol=1e-3)


@pytest.mark.filterwarnings("error:Evaluation environment is not wrapped")
def test_ppo_learns_under_vec_normalize_and_callbacks():
    env = VecNormalize(ours(lanes=32))
    judged = VecNormalize(ours(lanes=8), training=False)
    callback = EvalCallback(judged, n_eval_episodes=8, eval_freq=128, verbose=0)
    settings = {"n_steps": 32, "batch_size": 256, "n_epochs": 8, "learning_rate": 2e-3}
    model = sb3.PPO("MlpPolicy", env, seed=0, gamma=0.98, gae_lambda=0.8, device="cpu", **settings)
    judged.seed(1)
    model.learn(12_288, callback)
    returns, lengths = evaluate_policy(model, judged, 8, return_episode_rewards=True)
    assert returns == lengths  # The task's own rewards, not the normalised ones.
    assert min(np.mean(returns), callback.best_mean_reward) > 150
    assert np.mean([episode["r"] for episode in model.ep_info_buffer]) > 40


def test_sac_stores_true_successors_and_time_outs():
    env = ours("Pendulum-v1", max_episode_steps=5)
    model = sb3.SAC("MlpPolicy", env, buffer_size=80, learning_starts=60, seed=0, device="cpu")
    stored = model.learn(80).replay_buffer
    assert stored.timeouts.T.tolist() == stored.dones.T.tolist() == [[0, 0, 0, 0, 1] * 4] * 4
    sine, speed = stored.observations[..., 1], stored.observations[..., 2]
    expected = np.clip(speed + (15 * sine + 3 * 2 * stored.actions[..., 0]) * 0.05, -8, 8)
    np.testing.assert_allclose(stored.next_observations[..., 2], expected, atol=1e-5)


def test_seeds_and_options_last_one_reset():
    starts = []
    for env in (ours(), theirs()):
        env.seed(3)
        env.set_options([{"low": 0.1, "high": 0.2}, {}, {"low": -0.2}, {"low": 0.1, "high": 0.2}])
        starts.append([env.reset(), env.reset()])
    np.testing.assert_array_equal(*starts)


def test_a_reset_forgets_the_episode_so_far():
    env = ours(max_episode_steps=3)
    for steps in (2, 3):
        env.reset()
        infos = [env.step([0, 1, 0, 1])[3] for _ in range(steps)][-1]
    assert [(info["episode"]["r"], info["episode"]["l"]) for info in infos] == [(3, 3)] * 4


def test_each_lane_has_an_info_of_its_own():
    env = ours("Trading-v0", 3, n_days=4)
    env.reset()
    replica, weights = copy.deepcopy(env.env), np.full((3, 4), 0.2)
    for _ in range(6):
        infos = env.step(weights)[3]
        infos[0]["mine"] = True
        assert [info["nav"] for info in infos] == replica.step(weights)[4]["nav"].tolist()
        assert "mine" not in infos[1]


class Counter(batchsim.Task):
    observation_space, action_space = Box(0, 99, (1,)), Discrete(2)

    class State:
        count: int

    class Params:
        stride: int = 1

    @staticmethod
    def reset(state):
        state.count = 0

    @staticmethod
    def step(state, params):
        state.count += params.stride
        return 0.0, False

    @staticmethod
    def observe(state):
        return (state.count,)

    @staticmethod
    def plus(state, amount):
        return state.count + amount

    @staticmethod
    def render(state):
        return np.full((2, 3, 3), state.count, np.uint8)


def test_attributes_methods_and_images():
    env = ours(Counter, compiled=False, render_mode="rgb_array")
    env.reset()
    env.set_attr("stride", 2)
    env.set_attr("stride", 5, indices=[1, -1])
    env.step([0] * 4)
    assert env.get_attr("count") == [2, 5, 2, 5]
    assert env.env_method("get_wrapper_attr", "stride", indices=1) == [5]
    assert env.env_method("plus", 10, indices=[0, 1]) == [12, 15]
    assert env.render()[::2, ::3, 0].tolist() == [[2, 5], [2, 5]]
    assert env.has_attr("plus")
    assert not env.has_attr("action_masks")
    with pytest.raises(ValueError, match="lane 2: stride"):
        env.set_attr("stride", 0.5, indices=2)


@pytest.mark.parametrize("mode", ["next_step", "disabled"])
def test_another_mode_is_refused_with_the_remedy(mode):
    with pytest.raises(ValueError, match=f'{mode} mode: make it with autoreset_mode="same_step"'):
        batchsim.to_sb3(batchsim.make("CartPole-v1", 2, autoreset_mode=mode))


def test_what_is_no_batch_is_refused():
    with pytest.raises(TypeError, match=r"batchsim\.make"):
        batchsim.to_sb3("CartPole-v1")
