"""`train_ppo`: it learns, repeats itself, and says what is wrong."""

import runpy
from dataclasses import replace
from pathlib import Path

import gymnasium
import numba
import numpy as np
import pytest
from learn.toys import KINDS, Clock, Maze, PythonClock, assert_same_runs, clocks
from processes import run_python

import batchsim
from batchsim.bench.learning import TARGETS
from batchsim.engine.protocol import MODES
from batchsim.learn.nn.normalise import COUNT
from batchsim.learn.ppo import PPO, PPOSettings
from batchsim.learn.train.run import state_of


@pytest.mark.parametrize("task", [task for task in TARGETS if not task.startswith("MiniGrid")])
def test_the_preset_earns_its_target_in_gymnasium_s_own_env(task):
    runs = [batchsim.train_ppo(task, seed, TARGETS[task]) for seed in range(5)]
    reached = [run for run in runs if run.reached]
    assert len(reached) >= 4
    env = gymnasium.make_vec(task, 64, "sync")
    result = batchsim.evaluate(reached[0].policy, env, 64, seed=10**6)
    assert result.returns.mean() >= TARGETS[task]


@pytest.mark.parametrize("lanes", [1, 1024])
def test_a_preset_serves_an_env_of_any_size(lanes):
    assert batchsim.train_ppo(batchsim.make("CartPole-v1", lanes), target_return=475).reached


def test_the_defaults_learn_a_task_of_one_s_own():
    assert all(batchsim.train_ppo(Maze, seed, target_return=0.99).reached for seed in range(3))


def test_learns_on_gymnasium_s_numpy_cartpole():
    env = gymnasium.make_vec("CartPole-v1", 64)
    assert batchsim.train_ppo(env, target_return=200, eval_episodes=64).reached


def test_beats_equal_weights_on_calm_scenarios_that_it_never_saw():
    policy = batchsim.train_ppo("Trading-v0", total_steps=200_000, costs="none").policy
    env = batchsim.make("Trading-v0", 256, costs="none")
    learnt, equal = (
        batchsim.evaluate(each, env, 256, seed=0).returns
        for each in (policy, lambda _: np.full((256, 4), 0.25))
    )
    assert (learnt > equal).mean() > 0.9


def test_the_pytorch_example_learns(capsys):
    torch = pytest.importorskip("torch")
    threads = torch.get_num_threads()
    runpy.run_path(str(Path(__file__).parents[2] / "examples/ppo_torch.py"), run_name="__main__")
    torch.set_num_threads(threads)
    assert float(capsys.readouterr().out.split()[-1]) > 400


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_one_seed_gives_one_run(task):
    one, again, other = (batchsim.train_ppo(task, seed, total_steps=5000) for seed in (1, 1, 2))
    assert_same_runs(one, again)
    assert not np.array_equal(one.policy.weights, other.policy.weights)


def test_the_run_does_not_depend_on_who_steps_the_env():
    python = batchsim.from_gymnasium([lambda: gymnasium.make("CartPole-v1")] * 8)
    envs = (python, batchsim.make("CartPole-v1", 8, exact=True))
    assert_same_runs(*(batchsim.train_ppo(env, total_steps=3000) for env in envs))


def test_neighbouring_seeds_share_no_lane():
    def lane_seeds(seed):
        env = clocks("from_gymnasium", [3] * 16)
        batchsim.train_ppo(env, seed, total_steps=1)
        return [lane.seeds[0] for lane in env.envs]

    assert lane_seeds(0) == batchsim.derive_seeds(0, 16).tolist()
    assert not set(batchsim.derive_seeds(0, 1024)) & set(batchsim.derive_seeds(1, 1024))
    assert not set(lane_seeds(0)) & set(lane_seeds(1))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("mode", MODES)
def test_only_real_transitions_are_counted(kind, mode):
    run = batchsim.train_ppo(clocks(kind, [3, 3], mode), total_steps=1, rollout_steps=8)
    learner, real = state_of(run).learner, 12 if mode == "next_step" else 16
    assert run.steps == learner.arrays()["return_moments"][COUNT] == real
    assert learner.arrays()["observation_moments"][COUNT].tolist() == [real] * 2
    assert np.isfinite(run.policy.scaling).all()  # One of the features is constant.
    assert run.history["return"].tolist() == [3]


def test_junk_in_reset_rows_changes_no_loss():
    def learn(junk):
        env = clocks("batchsim", [3, 4])
        learner = PPO(env, PPOSettings(), 0)
        rollout = batchsim.collect(env, learner.policy.exploring(0), 8)
        rollout = replace(rollout, observations=rollout.observations.copy())
        if junk:
            for array in (rollout.observations, rollout.rewards, *rollout.extras.values()):
                array[~rollout.valid] = junk
        return (
            learner.learn(rollout, 1e-3),
            learner.arrays()["weights"],
            learner.arrays()["return_moments"],
        )

    np.testing.assert_equal(learn(None), learn(1e6))


@pytest.mark.parametrize("task", [Maze, "Pendulum-v1"])
def test_draws_follow_their_probabilities(task):
    run = batchsim.train_ppo(task, total_steps=20_000)
    same = np.ones((100_000, *state_of(run).env.single_observation_space.shape))
    extras = run.policy.exploring(0)(same)[1]
    samples, chances = extras["samples"], np.exp(extras["log_probs"])
    if task is Maze:
        _, where, counts = np.unique(samples, axis=0, return_index=True, return_counts=True)
        np.testing.assert_allclose(counts / len(same), chances[where], atol=0.006)
    else:
        distances = (samples[:, 0] - samples.mean()) / samples.std()
        density = np.exp(-(distances**2) / 2) / (samples.std() * np.sqrt(2 * np.pi))
        np.testing.assert_allclose(chances, density, atol=0.02)
        assert (distances**4).mean() == pytest.approx(3, abs=0.1)


def test_history_callback_and_progress(capsys):
    seen = []

    def callback(run):
        seen.append((run.steps, run.policy))
        return len(seen) < 3

    run = batchsim.train_ppo("CartPole-v1", callback=callback, progress=True)
    assert run.history["steps"].tolist() == [steps for steps, _ in seen]
    assert not np.array_equal(seen[0][1].weights, run.policy.weights)
    for name in ("return", "policy_loss", "value_loss", "kl", "entropy", "steps_per_second"):
        assert run.history[name].shape == (3,)
        assert np.isfinite(run.history[name][-1])
    assert "return" in capsys.readouterr().err


def test_a_target_out_of_reach_is_not_claimed():
    run = batchsim.train_ppo("CartPole-v1", target_return=501, total_steps=60_000)
    assert not run.reached
    assert run.steps >= 60_000
    assert_same_runs(run, batchsim.train_ppo("CartPole-v1", total_steps=60_000))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"learning_rat": 1}, ValueError, "Did you mean 'learning_rate'"),
        ({"frame_stak": 2}, ValueError, "Did you mean 'frame_stack'"),
        ({"gamma": 2}, ValueError, "gamma"),
        ({"hidden": 64}, TypeError, "hidden"),
        ({"epochs": 0}, ValueError, "epochs"),
        ({"seed": -1}, ValueError, "seed"),
        ({"total_steps": 0}, ValueError, "total_steps"),
        ({"target_return": np.nan}, ValueError, "target_return"),
        ({"rollout_steps": 10**12}, ValueError, "memory"),
        ({"learning_rate": 1e6}, RuntimeError, "diverged"),
    ],
)
def test_bad_settings_get_a_clear_error(arguments, error, message):
    with pytest.raises(error, match=message):
        batchsim.train_ppo("Pendulum-v1", **arguments)


def test_bad_envs_get_a_clear_error():
    class Broken(PythonClock):
        def step(self, action):
            return np.float32([0, 0]), np.nan, False, False, {}

    with pytest.raises(RuntimeError, match="lane 1's reward is not finite"):
        batchsim.train_ppo(batchsim.from_gymnasium([PythonClock, Broken]))
    with pytest.raises(TypeError, match="from_gymnasium"):
        batchsim.train_ppo(gymnasium.make("CartPole-v1"))
    with pytest.raises(ValueError, match="num_envs"):
        batchsim.train_ppo(batchsim.make(Clock, 2), num_envs=3)


def test_a_task_s_failure_in_a_compiled_rollout_names_its_lane():
    class Failing(Clock):
        def step(state, params):
            state.time += 1
            if state.time == params.length:
                raise ArithmeticError("worn out")
            return 0.0, False

        def observe(state):
            return state.time, np.divide(1, state.time - 5)

    with pytest.raises(ArithmeticError, match=r"lane 2.*worn out"):
        batchsim.train_ppo(Failing, num_envs=3, length=[9, 9, 2])
    with pytest.raises(ValueError, match="lane 0's observation is not finite"):
        batchsim.train_ppo(Failing, length=9)


def test_numpy_false_stops_a_run():
    run = batchsim.train_ppo("CartPole-v1", callback=lambda run: np.int64(run.steps) < 0)
    assert len(run.history["steps"]) == 1


def test_total_steps_is_suggested_and_may_be_a_whole_float():
    assert batchsim.train_ppo("CartPole-v1", total_steps=1e3).total_steps == 1000
    with pytest.raises(TypeError, match="total_steps"):
        batchsim.train_ppo("CartPole-v1", total_steps=1.5)
    with pytest.raises(ValueError, match="Did you mean 'total_steps'"):
        batchsim.train_ppo("CartPole-v1", total_timesteps=1000)


@pytest.mark.slow
@pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="the pool has one thread")
def test_learning_keeps_to_numbas_thread_count():
    code = """
        import threading, numba, batchsim
        from batchsim.learn.train.run import state_of

        def note(run):
            seen.add(threading.active_count())

        sizes = {"num_envs": 256, "minibatch_size": 1024, "hidden": (128, 128), "total_steps": 1}
        numba.set_num_threads(1)
        seen = set()
        batchsim.train_ppo("Pendulum-v1", num_threads=2, callback=note, **sizes)
        workers = set()
        batchsim.sweep(
            "Pendulum-v1", range(4), progress=False, **sizes,
            callback=lambda run: workers.add((threading.get_ident(), state_of(run).plan.threads)),
        )
        print(max(seen), *(threads for _, threads in workers))
        numba.set_num_threads(2)
        batchsim.train_ppo("Pendulum-v1", num_threads=2, **sizes)
        print(any(thread.name.startswith("batchsim_") for thread in threading.enumerate()))
    """
    assert run_python(code).split() == ["1", "1", "True"]
