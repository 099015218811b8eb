"""Trading lanes: seeds, lanes that differ, given prices, drawn episodes and bad options."""

import math

import numpy as np
import pytest

import batchsim
from batchsim import Costs, LaneConfig
from batchsim.trading import scenario


def make(num_envs=1, **options):
    return batchsim.make("Trading-v0", num_envs, **options)


def rewards_of(env, weight=0.3, steps=50):
    return np.array([env.step(np.full(env.action_space.shape, weight))[1] for _ in range(steps)])


def test_a_worked_example():
    assert scenario(7, 2, 5)[0].tolist() == [100.02671633770905, 100.07229614876094]
    env = make(n_symbols=2, n_days=5)
    env.reset(seed=7)
    expected = [-0.0037612629189862634, 0.0016530620770558446]
    assert [env.step([[0.6, -0.3]])[1][0] for _ in range(2)] == pytest.approx(expected, abs=1e-15)


@pytest.mark.parametrize(("exact", "last_places"), [(True, 0), (False, 2)])
def test_the_log_reward_is_the_c_librarys(exact, last_places):
    options = {"distribution_mode": "hard", "exact": exact}
    simple, log = (make(64, reward=kind, **options) for kind in ("simple", "log"))
    simple.reset(seed=0)
    log.reset(seed=0)
    wanted = [math.log(1 + r) for r in rewards_of(simple).flat]
    np.testing.assert_array_max_ulp(rewards_of(log).ravel(), np.array(wanted), last_places)


def test_an_unseeded_reset_draws_scenarios_once_and_episodes_replay():
    env, other = make(4, n_days=10), make(4, n_days=10)
    env.reset()
    other.reset()
    seeds, rewards = env.seeds, rewards_of(env, steps=22)
    assert len({*seeds, *other.seeds}) == 8
    np.testing.assert_array_equal(rewards[:11], rewards[11:])
    env.reset()
    np.testing.assert_array_equal(env.seeds, seeds)
    np.testing.assert_array_equal(rewards_of(env, steps=22), rewards)


def test_lanes_that_differ_equal_each_alone():
    panel = scenario(5, 3, 25, "hard")
    configs = [
        LaneConfig(2, 12, 1),
        LaneConfig(5, 30, 2, 77, "regime_shift", (4, 20), "worst_case"),
        LaneConfig(seed=3, prices=panel, costs=Costs(fee_bps=30)),
        LaneConfig(seed=4, prices=panel[:9, :1], window=(2, 9)),
        LaneConfig(3, 8, 2**64 - 1, distribution_mode="cointegrated_pairs"),
    ]
    env = make(lanes=configs, lookback=3)
    assert env.seeds.tolist() == [1, 2, 3, 4, 2**64 - 1]
    assert env.symbol_mask.sum(axis=1).tolist() == [2, 5, 3, 1, 3]
    env.reset(seed=1000)
    together, seen = rewards_of(env), env.observations
    for index, config in enumerate(configs):
        alone = make(lookback=3, **{k: v for k, v in vars(config).items() if k != "seed"})
        alone.reset(seed=config.seed)
        np.testing.assert_array_equal(rewards_of(alone)[:, 0], together[:, index])
        real = env.symbol_mask[index]
        kept = np.concatenate([real.repeat(3), real, [True]])
        np.testing.assert_array_equal(seen[index, kept], alone.observations[0])
        assert not seen[index, ~kept].any()


def test_a_panel_is_stored_once_and_is_the_envs_own():
    panel = scenario(0, 30, 2520)
    env, control = make(512, prices=panel), make(512, prices=panel.copy())
    assert sum(array.nbytes for array in env._stepper.storage.arrays.values()) < 3 * panel.nbytes
    panel[:] = 1
    env.reset(seed=0)
    control.reset(seed=0)
    np.testing.assert_array_equal(rewards_of(env, 0.02, 3), rewards_of(control, 0.02, 3))


def test_levels_draw_each_episodes_scenario_from_their_range():
    env = make(16, n_days=3, levels=(100, 5), observation="raw", lookback=1)
    env.reset(seed=0)
    drawn = []
    for _ in range(6):
        drawn.append(env.seeds)
        first_closes = np.float32([scenario(int(seed), 4, 3)[0] for seed in env.seeds])
        np.testing.assert_array_equal(env.observations[:, :4], first_closes)
        rewards_of(env, steps=4)
    assert set(np.ravel(drawn)) == set(range(100, 105))
    assert (np.ptp(drawn, axis=0) > 0).all()


def test_episodes_start_anywhere_that_leaves_them_room():
    env = make(256, window=(10, 20), episode_length=6)
    env.reset(seed=0)
    starts = env.get_attr("bar")
    assert set(starts) == set(range(10, 15))
    ends = [env.step(np.zeros((256, 4)))[3].sum() for _ in range(7)]
    assert ends == [0, 0, 0, 0, 0, 256, 0]
    assert (env.get_attr("bar") != starts).any()


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"distribution_mode": "clam"}, ValueError, "'calm'"),
        ({"costs": "typicl"}, ValueError, "'typical'"),
        ({"lookbak": 3}, ValueError, "'lookback'"),
        ({"window": (5, 121)}, ValueError, "window"),
        ({"window": (5, 5)}, ValueError, "window"),
        ({"window": 5}, TypeError, "window"),
        ({"max_weight": 6}, ValueError, "max_weight"),
        ({"fee_bps": -1}, ValueError, "fee_bps"),
        ({"band": np.nan}, ValueError, "band"),
        ({"episode_length": 121}, ValueError, "episode_length"),
        ({"levels": (0, 0)}, ValueError, "levels"),
        ({"levels": (0, 9), "prices": np.ones((9, 1))}, ValueError, "levels"),
        ({"fill": "next_open"}, ValueError, "opens"),
        ({"prices": [[1.0], [np.nan]]}, ValueError, "bar 1, symbol 0"),
        ({"prices": "prices.csv"}, TypeError, "load_prices"),
        ({"prices": np.ones((9, 2)), "n_symbols": 3}, ValueError, "n_symbols"),
        ({"prices": np.ones((9, 2)), "features": np.ones(8)}, ValueError, "9 bars"),
        ({"prices": np.ones((2, 2)), "features": [0, np.nan]}, ValueError, "bar 1"),
        ({"lanes": []}, ValueError, "at least one"),
        ({"lanes": [LaneConfig(), LaneConfig(0, 5, 1)]}, ValueError, "lane 1: n_symbols"),
        ({"lanes": [LaneConfig()], "costs": "none"}, ValueError, "each LaneConfig"),
        ({"lanes": [LaneConfig()] * 2, "num_envs": 3}, ValueError, "2 lanes"),
        ({"n_days": 10**9, "n_symbols": 10**6}, ValueError, "memory"),
        ({"n_days": 10**5, "num_envs": 10**8}, ValueError, "memory"),
        ({"state_dtype": "float32"}, ValueError, "float64"),
    ],
)
def test_bad_options_are_refused(options, error, words):
    with pytest.raises(error, match=words):
        make(**options)


def test_no_index_can_be_put_out_of_range():
    env = make(2, window=(5, 20))
    env.reset(seed=0)
    for bar in (4, 20):
        with pytest.raises(ValueError, match="bar must be from 5 to 19"):
            env.set_attr("bar", bar)
    indices = ["_symbols", "_days", "_window_start", "_window_end", "_row", "_mode"]
    for key in ["state.bar", "state._end", *(f"params.{name}" for name in indices)]:
        for value in (-2, 121, 2**63 - 1):
            snapshot = env.snapshot()
            snapshot.arrays[key][...] = value
            with pytest.raises(ValueError, match="does not fit"):
                env.restore(snapshot)


@pytest.mark.parametrize("change", [{"window": (50, 90)}, {"distribution_mode": "hard"}])
def test_a_snapshot_cannot_move_an_env_to_other_bars(change):
    env, other = make(2), make(2, **change)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="other data or options"):
        other.restore(env.snapshot())


def test_assigning_to_a_parameter_points_to_set_attr():
    with pytest.raises(AttributeError, match="set_attr"):
        make().fee_bps = 5
