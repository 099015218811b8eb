"""`evaluate`: fixed quotas, seeds, and episodes that never end."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers.vector import NormalizeObservation
from learn.rollout.games import Corridor, Herd, Nim
from learn.toys import KINDS, clocks, zeros
from modes import COMPILED

import batchsim
from batchsim.cli.main import main
from batchsim.engine.protocol import MODES


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("mode", MODES)
def test_short_episodes_are_not_favoured(kind, mode):
    result = batchsim.evaluate(zeros, clocks(kind, [2, 20], mode), 4)
    assert result.lengths.tolist() == result.returns.tolist() == [2, 20, 2, 20]


@pytest.mark.parametrize("episodes", [1, 2, 7])
def test_gives_exactly_the_episodes_asked_for(episodes):
    result = batchsim.evaluate(zeros, clocks("batchsim", [4, 1, 2]), episodes)
    assert result.lengths.tolist() == ([4, 1, 2] * 3)[:episodes]


def test_a_seed_gives_gymnasium_s_episodes_and_changes_no_statistic():
    policy = batchsim.train_ppo("CartPole-v1", total_steps=1).policy
    scaling, seeds = policy.scaling.copy(), batchsim.derive_seeds(5, 3)
    env = batchsim.make("CartPole-v1", 3, exact=True)
    reference = gymnasium.make_vec("CartPole-v1", 3, "sync")
    results = [batchsim.evaluate(policy, each, 8, seeds) for each in (env, env, reference)]
    assert results[0].returns.tolist() == results[1].returns.tolist() == results[2].returns.tolist()
    np.testing.assert_array_equal(policy.scaling, scaling)


def test_an_endless_episode_is_an_error():
    with pytest.raises(RuntimeError, match="lane 1's episode has not ended"):
        batchsim.evaluate(zeros, clocks("batchsim", [2, 900]), 2, max_steps=50)


def test_a_predict_method_is_told_what_to_return():
    with pytest.raises(TypeError, match=r"predict\(observations\)\[0\]"):
        batchsim.evaluate(lambda seen: (zeros(seen), None), clocks("batchsim", [2, 3]), 2)


def test_a_python_policy_is_asked_no_more_often_than_needed():
    calls = []

    def counted(observations):
        calls.append(None)
        return zeros(observations), {f"step {len(calls)}": np.zeros(2)}

    env = clocks("batchsim", [2, 300], "same_step")
    assert batchsim.evaluate(counted, env, 3, max_steps=300).lengths.tolist() == [2, 300, 2]
    with pytest.raises(RuntimeError, match="not ended after 299"):
        batchsim.evaluate(counted, env, 3, max_steps=299)
    assert len(calls) == 300 + 299


@pytest.mark.parametrize("kind", ["batchsim", "sync", "wrapped", "vectorised"])
def test_neighbouring_seeds_share_no_episodes(kind):
    def starts(seed):
        env = {
            "batchsim": lambda: batchsim.make("CartPole-v1", 6),
            "sync": lambda: gymnasium.make_vec("CartPole-v1", 6, "sync"),
            "wrapped": lambda: NormalizeObservation(batchsim.make("CartPole-v1", 6)),
            "vectorised": lambda: gymnasium.make_vec("CartPole-v1", 6, "vector_entry_point"),
        }[kind]()
        seen = []
        batchsim.evaluate(lambda each: seen.append(each) or zeros(each), env, 6, seed)
        return set(seen[0][:, 0].tolist())

    assert starts(0) == starts(np.int64(0)) == starts(np.array(0))
    assert len(starts(0) | starts(1) | starts(2)) == 18


def ones(observations):
    return np.ones(len(observations), int)


@pytest.mark.parametrize("compiled", COMPILED)
@pytest.mark.parametrize("mode", MODES)
def test_each_side_moves_only_from_its_own_seat(mode, compiled):
    env = batchsim.make(Nim, 3, autoreset_mode=mode, compiled=compiled, toll=0.01)
    for seat in range(2):  # Who takes 2 stones keeps the move, pays tolls, and wins.
        result = batchsim.evaluate(ones, env, 7, 0, opponent=zeros, seat=seat)
        tolls = 0.01 * (result.lengths - 1 - seat)
        np.testing.assert_allclose(result.returns[:, seat], 1 - tolls)
        np.testing.assert_allclose(result.returns.sum(axis=1), 0, atol=1e-12)


def test_agents_that_act_together_may_have_different_policies():
    env = batchsim.make(Herd, 2, compiled=False, max_episode_steps=1)
    idle, busy = (lambda seen, move=move: np.full((2, 3, 2), move) for move in (0, 1))
    alone = batchsim.evaluate(idle, env, 4, 0).returns
    mixed = batchsim.evaluate(busy, env, 4, 0, opponent=idle, seat=1).returns
    np.testing.assert_array_equal(mixed - alone, [[0, 1, 0]] * 4)


@pytest.mark.parametrize("task", [Corridor, Herd, Nim])
def test_random_play_is_legal_and_even(task):
    env = batchsim.make(task, 20, compiled=False)
    env.reset(seed=0)
    rollout = batchsim.collect(env, "random", 25)
    edges = [0, 2] if task is Herd else [0]
    places = np.reshape(rollout.actions - env.single_action_space.start, (-1, len(edges))) + edges
    masks = rollout.action_masks.reshape(len(places), -1)
    assert np.take_along_axis(masks, places, 1).all()
    chances = np.hstack([m / m.sum(1, keepdims=True) for m in np.split(masks, edges[1:], axis=1)])
    np.testing.assert_allclose(np.bincount(places.ravel()), chances.sum(0), rtol=0.3)


def test_a_seed_repeats_random_play():
    for task, options in ((Nim, {"opponent": "random", "seat": 1}), ("Pendulum-v1", {})):
        env = batchsim.make(task, 8, compiled=task is not Nim)
        once, again, other = (batchsim.evaluate("random", env, 24, s, **options) for s in (1, 1, 2))
        np.testing.assert_array_equal(once.returns, again.returns)
        assert not np.array_equal(once.returns, other.returns)


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("CartPole-v1", {"opponent": "random"}, "several agents"),
        (Nim, {"opponent": "random", "seat": 2}, "seat must be at most 1"),
        (Nim, {"seat": 1}, "needs an opponent"),
        (Nim, {"opponent": "rnd"}, 'or "random"'),
        (Nim, {"opponent": lambda seen: 0}, "shape"),
    ],
)
def test_a_bad_match_is_refused(task, options, message):
    with pytest.raises(ValueError, match=message):
        batchsim.evaluate(zeros, batchsim.make(task, 2, compiled=False), 2, **options)


def test_the_command_plays_each_seat_against_an_opponent(tmp_path, capsys):
    path, task = str(tmp_path / "nim.npz"), f"{Path(__file__).with_name('games.py')}:Nim"
    policy = batchsim.train_ppo(Nim, total_steps=1, num_envs=4).policy
    policy.save(path)

    def report(*flags, status=0):
        line = ["eval", path, task, "--episodes=8", *flags]
        assert main(line) == status
        return "".join(capsys.readouterr())

    env, both = batchsim.make(Nim, 8), report("--opponent=random")
    for seat, text in enumerate(both.split("seat ")[1:]):
        returns = batchsim.evaluate(policy, env, 8, 0, opponent="random", seat=seat).returns
        assert f"{np.mean(returns[:, seat] > 0):.1%} won, 0.0% drawn" in text
    assert seat == 1
    assert report("--opponent", path, "--seat=1").count("outcomes") == 1
    assert "for agent 1" in report()
    assert "--seat needs --opponent" in report("--seat=1", status=1)
