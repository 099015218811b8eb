"""The MiniGrid families against minigrid's."""

import gymnasium
import numpy as np
import pytest
from modes import COMPILED
from stepping import GRIDS
from tasks.grids.original import play_beside

import batchsim
from batchsim.tasks import TASKS
from batchsim.tasks.grids import minigrid as ours
from batchsim.tasks.grids.minigrid import FORWARD, LEFT, RIGHT

each_mode = pytest.mark.parametrize("compiled", COMPILED)
IDS = [task for task in TASKS if task.startswith("MiniGrid")]
BUSY = [0.15, 0.15, 0.33, 0.13, 0.05, 0.17, 0.02]


@pytest.fixture
def minigrid():
    return pytest.importorskip("minigrid")


@each_mode
@pytest.mark.usefixtures("minigrid")
def test_door_key_equals_minigrids_through_keys_doors_and_goals(compiled):
    tally = play_beside("MiniGrid-DoorKey-5x5-v0", 400, compiled, p=BUSY)
    assert len(tally.rewards) > 2
    codes = np.unique(np.reshape([each["image"] for each in tally.observations], (-1, 3)), axis=0)
    assert codes[codes[:, 0] == 4, 2].tolist() == [0, 1, 2]  # Open, closed and locked doors.


@pytest.mark.slow
@pytest.mark.usefixtures("minigrid")
@pytest.mark.parametrize("task", IDS)
def test_every_id_equals_minigrids(task):
    original = gymnasium.make(task)
    assert batchsim.make(task, compiled=False).max_episode_steps == original.unwrapped.max_steps
    assert play_beside(task, 150, task in GRIDS, p=BUSY, max_steps=24).episodes >= 12


@each_mode
@pytest.mark.slow
@pytest.mark.usefixtures("minigrid")
@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("Empty-8x8", {"size": 7, "agent_start_pos": (4, 5), "agent_start_dir": 3}),
        ("DoorKey-6x6", {"agent_view_size": 3}),
        ("DoorKey-6x6", {"see_through_walls": True}),
        ("FourRooms", {"agent_pos": (9, 9), "goal_pos": (10, 8), "agent_view_size": 11}),
        ("LavaCrossingS9N1", {"size": 13, "num_crossings": 20}),
    ],
)
def test_options_mean_what_minigrids_do(task, options, compiled):
    tally = play_beside(f"MiniGrid-{task}-v0", 150, compiled, p=BUSY, max_steps=40, **options)
    assert tally.episodes >= 6


@each_mode
@pytest.mark.slow
def test_the_view_is_minigrids_among_any_walls(compiled, minigrid):
    rng, original = np.random.default_rng(0), minigrid.envs.DoorKeyEnv(16)
    grids = rng.choice(8, (300, 14, 14), p=[0.5, 0.04, 0.04, 0.04, 0.04, 0.26, 0.04, 0.04])
    grids = np.pad(grids, ((0, 0), (1, 1), (1, 1)), constant_values=ours.WALL)
    (xs, ys), directions = rng.integers(1, 15, (2, 300)), rng.integers(4, size=300)
    grids[np.arange(300), xs, ys] = ours.FLOOR
    env = batchsim.make("MiniGrid-DoorKey-16x16-v0", 300, compiled=compiled)
    env.reset(seed=0)
    for name, values in {"grid": grids, "x": xs, "y": ys, "direction": directions}.items():
        env.set_attr(name, values)
    for lane, image in enumerate(env.observations["image"]):
        original.grid = minigrid.core.grid.Grid.decode(ours.CODES[grids[lane]])[0]
        original.agent_pos, original.agent_dir = (xs[lane], ys[lane]), directions[lane]
        assert np.array_equal(image, original.gen_obs()["image"])


@each_mode
@pytest.mark.parametrize("name", ["max_steps", "max_episode_steps"])
def test_one_limit_serves_the_reward_and_the_truncation(name, compiled):
    env = batchsim.make("MiniGrid-Empty-5x5-v0", 2, compiled=compiled, **{name: 8})
    env.reset(seed=0)
    plan = [FORWARD, FORWARD, FORWARD, RIGHT, FORWARD, FORWARD, LEFT, LEFT]  # One bumps the wall.
    steps = [env.step([action, LEFT]) for action in plan]
    assert [step[1][0] for step in steps[:6]] == [0] * 5 + [1 - 0.9 * (6 / 8)]
    assert [step[3][1] for step in steps] == [False] * 7 + [True]


@each_mode
@pytest.mark.slow
def test_lava_ends_an_episode_and_pays_nothing(compiled):
    env = batchsim.make("MiniGrid-LavaCrossingS9N3-v0", 20, compiled=compiled)
    is_lava = env.reset(seed=0)[0]["image"][:, 3, 5, 0] == 9
    _, rewards, terminated, *_ = env.step([FORWARD] * 20)
    assert is_lava.any()
    assert terminated.tolist() == is_lava.tolist()
    assert not rewards.any()


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("DoorKey-5x5", {"size": 4}, "size must be at least 5"),
        ("DoorKey-5x5", {"size": 10_000}, "size must be at most"),
        ("DoorKey-5x5", {"agent_view_size": 4}, "must be odd"),
        ("DoorKey-5x5", {"max_steps": 0}, "max_steps must be at least 1"),
        ("Empty-5x5", {"agent_start_pos": (4, 1)}, "agent_start_pos must be at most 3"),
        ("FourRooms", {"goal_pos": 3}, r"must be \(x, y\)"),
        ("LavaCrossingS9N1", {"size": 8}, "must be odd"),
        ("LavaCrossingS9N2", {"obstacle_type": "water"}, "unknown obstacle_type"),
    ],
)
def test_bad_options_are_refused(task, options, message):
    with pytest.raises(ValueError, match=message):
        batchsim.make(f"MiniGrid-{task}-v0", **options)
