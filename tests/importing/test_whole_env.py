"""An imported env has all that a task's env has, compiled or not."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
from importing.envs import Depot, Parcel, Walker, actions_for, alone, assert_equals_python, played

import batchsim
from batchsim import Uniform

both = pytest.mark.parametrize("compiled", [True, False])
each_env = pytest.mark.parametrize("kind", [Walker, Depot])


def started(kind, lanes=4, seed=0, **options):
    env = batchsim.make(kind, lanes, **{"autoreset_mode": "same_step", "exact": True} | options)
    env.reset(seed=seed)
    return env


@both
@each_env
def test_a_lane_equals_an_env_alone(kind, compiled):
    before = Parcel.made, np.random.get_state()[1].tolist()  # noqa: NPY002
    assert assert_equals_python(kind, compiled=compiled).compiled == compiled
    assert (Parcel.made, np.random.get_state()[1].tolist()) == before  # noqa: NPY002


@both
def test_the_other_autoreset_modes_give_the_same_episodes(compiled):
    rows = alone(Walker, 3, [0] * 20)
    for mode in ("next_step", "disabled"):
        env, seen = started(Walker, 1, 3, autoreset_mode=mode, compiled=compiled), []
        while len(seen) < 20:
            observation, _, terminated, truncated, _ = env.step([0])
            if terminated[0] or truncated[0]:
                observation, *_, info = env.step([0]) if mode == "next_step" else env.reset()
                assert info["episodes"][0] == observation[0, 2]
            seen.append(observation[0])
        np.testing.assert_allclose(seen, [row[0] for row in rows[1:]], 1e-6)


@both
def test_info_has_a_mask_where_a_key_comes_and_goes(compiled):
    env, ends = started(Walker, 32, compiled=compiled), 0
    for actions in actions_for(env, 12):
        *_, terminated, _, info = env.step(actions)
        assert "_episodes" not in info or info["_episodes"].all()
        assert info.get("_end", terminated).tolist() == terminated.tolist()
        if terminated.any():
            assert (info["end"]["steps"][terminated] > 0).all()
            ends += 1
    assert ends


@both
@each_env
def test_snapshots_and_copies_go_on_alike(kind, compiled, tmp_path):
    env = started(kind, compiled=compiled, frame_stack=2)
    actions = actions_for(env, 30)
    played(env, actions[:9])
    snapshot, copies = env.snapshot(), [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    wanted = played(env, actions[9:])
    snapshot.save(tmp_path / "lanes.npz")
    for flag in (True, False):
        copies.append(started(kind, seed=9, compiled=flag, frame_stack=2))
        copies[-1].restore(batchsim.load_snapshot(tmp_path / "lanes.npz"))
    env.restore(snapshot)
    for each in (env, *copies):
        np.testing.assert_allclose(played(each, actions[9:]), wanted, 1e-6)


@both
def test_a_stored_snapshot_of_objects_goes_on_as_python_does(compiled):
    """The sample is of two lanes, from seed 0, after the first eight of these actions."""
    actions, env = np.arange(20) % 3, started(Depot, 2, seed=9, compiled=compiled)
    env.restore(batchsim.load_snapshot(Path(__file__).parent / "samples/depot-2.npz"))
    rows = played(env, actions[8:, None].repeat(2, 1))
    for lane in range(2):
        wanted = [row[0] for row in alone(Depot, lane, actions)[9:]]
        np.testing.assert_array_equal(rows[:, lane, :-1], wanted)


def test_a_snapshot_of_other_settings_or_with_damage_is_refused():
    env = started(Walker)
    with pytest.raises(ValueError, match="length"):
        started(Walker, length=8).restore(env.snapshot())
    meta, arrays = env.snapshot().to_store()
    text = arrays["objects.data"].tobytes().replace(b"Generator", b"subprocess")
    damaged = type(env.snapshot())(meta, arrays | {"objects.data": np.frombuffer(text, np.uint8)})
    before = env.observations
    with pytest.raises(ValueError, match="damaged"):
        env.restore(damaged)
    np.testing.assert_array_equal(env.observations, before)


@both
@each_env
def test_copied_lanes_share_a_future_unless_reseeded(kind, compiled):
    env = started(kind, compiled=compiled)
    actions = actions_for(env, 20)[:, :1].repeat(4, 1)
    played(env, actions[:5])
    env.copy_lanes(0, [1])
    env.copy_lanes(0, [2], reseed=True)
    other = started(kind, compiled=compiled)
    other.copy_lanes(0, from_env=env, reseed=False)
    np.testing.assert_array_equal(env.observations[2], env.observations[0])
    rows = played(env, actions[5:])
    np.testing.assert_array_equal(rows[:, 1], rows[:, 0])
    np.testing.assert_array_equal(played(other, actions[5:])[:, 3], rows[:, 0])
    assert not np.array_equal(rows[:, 2], rows[:, 0])


@both
def test_attributes_are_read_and_set_in_each_lane(compiled):
    env = batchsim.make(Walker, 3, compiled=compiled, autoreset_mode="same_step", exact=True)
    assert env.get_attr("gain").tolist() == [1, 1, 1]
    env.set_attr("gain", [0.1, 0.2, 0.3])
    env.reset(seed=0)
    rows = played(env, np.zeros((9, 3), int))
    for lane, gain in enumerate(env.get_attr("gain")):
        wanted = alone(lambda gain=gain: Walker(gain), lane, [0] * 9)
        np.testing.assert_allclose(rows[:, lane, :3], [row[0] for row in wanted[1:]], 1e-6)
    env.set_attrs({"gain": 0, "position": [0.5, 0.25], "bonus": 1.5})
    observations, *_, info = env.step([0, 0, 0])
    assert observations[:, :2].tolist() == [[0.5, 0.25]] * 3
    assert info["bonus"].tolist() == [1.5] * 3  # Until now it was an integer.
    assert env.lane(1).state.gain == 0
    with pytest.raises(AttributeError, match="gain"):
        env.get_attr("gian")
    with pytest.raises(ValueError, match="one for each lane"):
        env.set_attr("gain", [1, 2])
    with pytest.raises(AttributeError, match="set_attr"):
        env.gain = 2


def test_a_uniform_attribute_is_drawn_at_each_reset():
    gains = []
    for compiled in (True, False):
        env = started(Walker, gain=Uniform(0.1, 0.2), length=2, compiled=compiled)
        gains.append([env.get_attr("gain")])
        for actions in actions_for(env, 4):
            env.step(actions)
            gains[-1].append(env.get_attr("gain"))
    np.testing.assert_array_equal(*gains)
    assert len(np.unique(gains[0])) == 4 * 3
    assert np.min(gains) >= 0.1
    assert np.max(gains) <= 0.2


@both
def test_options_and_methods_run_in_python(compiled):
    env = started(Walker, compiled=compiled)
    mask = np.array([True, False, True, False])
    before = env.observations
    observations, _ = env.reset(options={"start": (0.5, 1.0), "reset_mask": mask})
    assert observations[mask].tolist() == [[0.5, 1, 2]] * 2
    np.testing.assert_array_equal(observations[~mask], before[~mask])
    assert env.call("push", 1.0) == (0,) * 4
    assert env.get_attr("position")[0].tolist() == [1.5, 2]


@both
def test_render_is_the_envs_own(compiled):
    env = started(Walker, compiled=compiled, render_mode="rgb_array", gain=0.0)
    played(env, actions_for(env, 3))
    frames = env.render([1, 2])
    played(env, actions_for(env, 1))
    assert [(frame.shape, frame.max()) for frame in frames] == [((2, 4, 3), 3)] * 2


def test_a_history_that_nothing_reads_is_not_kept():
    env = started(Walker)
    played(env, actions_for(env, 3))
    assert env._stepper.objects.store.heaps.root_count == 0
    with pytest.raises(ValueError, match=r"needs trail.*render_mode"):
        env.render()
    with pytest.raises(ValueError, match="set_attr"):
        env.get_attr("trail")
