"""FrozenLake and Taxi against Gymnasium's."""

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from modes import COMPILED
from tasks.grids.original import play_beside

import batchsim

each_mode = pytest.mark.parametrize("compiled", COMPILED)
needs_v4 = pytest.mark.skipif("Taxi-v4" not in gymnasium.registry, reason="an older Gymnasium")


@each_mode
@pytest.mark.parametrize(
    "options",
    [
        pytest.param({}, marks=needs_v4),  # Older ones round a slip's probability otherwise.
        {"is_slippery": False, "max_episode_steps": 4},
        pytest.param({"success_rate": 0.7, "reward_schedule": (5, -2, -0.5)}, marks=needs_v4),
        pytest.param({"desc": ["SFSFH", "GHFSG"]}, marks=pytest.mark.slow),
    ],
)
def test_frozen_lake_equals_gymnasiums(options, compiled):
    assert play_beside("FrozenLake-v1", 200, compiled, **options).episodes > 20


@each_mode
@pytest.mark.slow
def test_the_large_lake_equals_gymnasiums(compiled):
    mostly_right = [0, 0, 0.8, 0.2]
    assert play_beside("FrozenLake8x8-v1", 1000, compiled, p=mostly_right).rewards == {0, 1}


@each_mode
def test_ice_takes_a_move_ahead_or_to_either_side_and_never_back(compiled):
    env = batchsim.make("FrozenLake-v1", 1500, compiled=compiled)
    env.reset(seed=0)
    env.set_attr("cell", 10)
    cells, counts = np.unique(env.step(np.full(1500, 2))[0], return_counts=True)
    assert cells.tolist() == [6, 11, 14]
    assert counts == pytest.approx([500] * 3, abs=60)


def test_a_random_map_follows_its_seed_alone():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    for options, seed in (({}, 0), ({"map_seed": 4}, 4)):
        task = batchsim.make("FrozenLake-v1", map_name=None, compiled=False, **options).task
        assert list(map("".join, task.map)) == generate_random_map(seed=seed)
    assert np.array_equal(np.random.get_state()[1], before)  # noqa: NPY002


@each_mode
@needs_v4
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"is_rainy": True, "rainy_probability": 0.6},
        {"is_rainy": True, "fickle_passenger": True, "fickle_probability": 0.7},
    ],
)
def test_taxi_equals_gymnasiums(options, compiled):
    assert play_beside("Taxi-v4", 450, compiled, **options).episodes >= 4


@each_mode
@needs_v4
@pytest.mark.slow
@pytest.mark.parametrize("is_rainy", [False, True])
def test_taxi_has_gymnasiums_transitions_from_every_state(is_rainy, compiled):
    original = gymnasium.make("Taxi-v4", is_rainy=is_rainy).unwrapped
    states, actions = np.indices((500, 6)).reshape(2, -1)
    env = batchsim.make("Taxi-v4", 3000, is_rainy=is_rainy, compiled=compiled)
    draws = np.array([np.random.default_rng(seed).random(2)[1] for seed in range(50)])
    for draw in (0.4, 0.85, 0.95) if is_rainy else (0.5,):  # Ahead, left and right.
        env.reset(seed=[int(np.abs(draws - draw).argmin())] * 3000)
        fields = np.unravel_index(states, (25, 5, 4))
        for name, values in zip(("cell", "passenger", "destination"), fields, strict=True):
            env.set_attr(name, values)
        assert np.array_equal(env.action_masks(), [original.action_mask(s) for s in states])
        observations, rewards, terminated, _, info = env.step(actions)
        for lane, got in enumerate(
            zip(info["prob"], observations, rewards, terminated, strict=True)
        ):
            outcomes = original.P[states[lane]][actions[lane]]
            assert got == outcomes[np.searchsorted(np.cumsum([o[0] for o in outcomes]), draw)]


@each_mode
def test_no_passenger_starts_at_the_destination_or_in_the_taxi(compiled):
    cells = batchsim.make("Taxi-v4", 500, compiled=compiled).reset(seed=0)[0]
    pairs = {(passenger, destination) for passenger, destination in np.c_[divmod(cells % 20, 4)]}
    assert pairs == {(a, b) for a in range(4) for b in range(4) if a != b}


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("FrozenLake-v1", {"desc": ["SF", "G"]}, "rows of equal length"),
        ("FrozenLake-v1", {"desc": ["FF", "FG"]}, "at least one S"),
        ("FrozenLake-v1", {"desc": ["SX", "FG"]}, "made of S, F, H and G"),
        ("FrozenLake-v1", {"map_name": "5x5"}, "unknown map_name"),
        ("FrozenLake-v1", {"reward_schedule": (1, 0)}, "three numbers"),
        ("FrozenLake-v1", {"success_rate": [0.5, 1.5]}, "lane 1: success_rate must be from 0 to 1"),
        ("Taxi-v4", {"rainy_probability": -0.1}, "rainy_probability must be from 0 to 1"),
    ],
)
def test_bad_options_are_refused(task, options, message):
    with pytest.raises(ValueError, match=message):
        batchsim.make(task, 2, **options)
