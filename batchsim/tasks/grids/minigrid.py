"""What MiniGrid's families share: an agent that turns, walks, carries a key and sees ahead.

A grid is indexed [x, y], with y downwards, and has a wall around it. A family lays out the rest.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from batchsim.engine.task import Rng, Task
from batchsim.support.checks import integer
from batchsim.tasks.grids import pictures
from batchsim.tasks.ranges import check_range

LEFT, RIGHT, FORWARD, PICK_UP, DROP, TOGGLE, DONE = range(7)
HEADINGS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])

# The tiles, each with its (object, colour, state) in an image. Those before KEY can be walked on,
# and those before WALL seen through.
TILES = {
    "floor": (1, 0, 0),
    "goal": (8, 1, 0),
    "lava": (9, 0, 0),
    "open door": (4, 4, 0),
    "key": (5, 4, 0),
    "wall": (2, 5, 0),
    "closed door": (4, 4, 1),
    "locked door": (4, 4, 2),
}
FLOOR, GOAL, LAVA, OPEN_DOOR, KEY, WALL, CLOSED_DOOR, LOCKED_DOOR = range(len(TILES))
CODES = np.array(list(TILES.values()), np.uint8)

LARGEST_SIZE, WIDEST_VIEW = 127, 15


class MiniGrid(Task):
    """max_steps: the time limit, which also scales the reward. `max_episode_steps` replaces it.

    agent_view_size: the side of the square that the agent sees, an odd number.
    """

    observation_space: Any
    action_space = Discrete(7)
    numpy_streams = True
    render_fps = 10
    ppo_preset: Mapping[str, Any] = {
        "total_steps": 3_000_000,
        "network": "mlp",
        "num_envs": 128,
        "epochs": 2,
        "minibatch_size": 512,
        "learning_rate": 1.5e-3,
        "decay_steps": 1_000_000,
        "entropy_coef": 0.02,
        "eval_episodes": 512,  # A greedy agent that is nearly right goes in circles now and then.
    }

    class State:
        grid = np.zeros((0, 0), np.uint8)
        x: int = 1
        y: int = 1
        direction: int  # Of HEADINGS.
        has_key: bool
        steps: int

    class Params:
        see_through_walls: bool = False

    def __init__(self, size: int, max_steps: int, agent_view_size: int) -> None:
        side = integer("agent_view_size", agent_view_size, 3, WIDEST_VIEW)
        if side % 2 == 0:
            raise ValueError(f"agent_view_size must be odd, not {side}")
        image = Box(0, 255, (side, side, 3), np.uint8)
        self.observation_space = Dict({"image": image, "direction": Discrete(4)})
        self.max_episode_steps = integer("max_steps", max_steps)
        floor = np.full((size - 2, size - 2), FLOOR, np.uint8)
        self.state.grid = np.pad(floor, 1, constant_values=WALL)

    @staticmethod
    def step(state: State, action: int, max_episode_steps: int) -> tuple[float, bool]:
        state.steps += 1
        dx, dy = HEADINGS[state.direction]
        x, y = state.x + dx, state.y + dy
        tile = state.grid[x, y]
        state.direction = (state.direction + int(action == RIGHT) - int(action == LEFT)) % 4
        if action == FORWARD and tile < KEY:
            state.x, state.y = x, y
            if tile == GOAL:
                return 1 - 0.9 * (state.steps / max_episode_steps), True
            return 0.0, tile == LAVA
        if tile == KEY and not state.has_key and action == PICK_UP:
            state.grid[x, y], state.has_key = FLOOR, True
        elif state.has_key and tile == FLOOR and action == DROP:
            state.grid[x, y], state.has_key = KEY, False
        elif tile == OPEN_DOOR and action == TOGGLE:
            state.grid[x, y] = CLOSED_DOOR
        elif (tile == CLOSED_DOOR or (tile == LOCKED_DOOR and state.has_key)) and action == TOGGLE:
            state.grid[x, y] = OPEN_DOOR
        return 0.0, False

    @staticmethod
    def observe(state: State, params: Params, out: dict[str, np.ndarray]) -> None:
        """The agent stands in the middle of the image's last row. What it cannot see is zero."""
        image, side = out["image"], len(out["image"])
        rows, columns = _in_view(state, side)
        # Sets of a row's cells are kept as bits. It compiles quicker if all have NumPy's type.
        seen = np.int64(1 << side // 2)
        for distance in range(side):
            tiles = state.grid.ravel()[rows[distance] + columns]
            clear = ((tiles < WALL) << np.arange(side)).sum()
            lit = _spread(seen, np.int64(-1) if params.see_through_walls else clear, side)
            for i in range(side):
                if (seen | lit) >> i & 1:
                    image[i, side - 1 - distance] = CODES[tiles[i]]
            seen = lit
            if not seen:
                break
        image[side // 2, side - 1] = CODES[KEY if state.has_key else FLOOR]
        out["direction"][...] = state.direction

    def render(self, state: Any, params: Any) -> np.ndarray:
        image = np.zeros(self.observation_space["image"].shape, np.uint8)
        self.observe(state, params, {"image": image, "direction": np.zeros(())})
        seen = np.add.outer(*_in_view(state, len(image)))[image[:, ::-1, 0].T > 0]
        names = np.array(list(TILES))[state.grid]
        return pictures.minigrid(names, seen, (state.x, state.y), HEADINGS[state.direction])

    def validate(self, values: Mapping[str, np.ndarray]) -> None:
        check_range(values, 1, len(self.state.grid) - 2, "x", "y")
        check_range(values, 0, 3, "direction")
        check_range(values, 0, len(TILES) - 1, "grid")


def _spread(seen: np.int64, clear: np.int64, side: int) -> np.int64:
    """The visible cells of a row, as bits: sight spreads sideways up to and onto what blocks it."""
    lit = seen & clear
    for _ in range(side - 1):
        lit |= (lit << 1 | lit >> 1) & clear
    return (lit | lit << 1 | lit >> 1) & (2**side - 1)


def _in_view(state: Any, side: int) -> tuple[np.ndarray, np.ndarray]:
    """An offset for each row of the view, nearest first, and one for each column.

    A row's plus a column's is that cell's index in the flat grid. What lies beyond the grid looks
    like the wall around it.
    """
    size, ahead, right = len(state.grid), np.arange(side), np.arange(side) - side // 2
    dx, dy = HEADINGS[state.direction]
    xs = np.clip(state.x + dx * ahead - dy * right, 0, size - 1) * size
    ys = np.clip(state.y + dy * ahead + dx * right, 0, size - 1)
    return np.where(dx, xs, ys), np.where(dx, ys, xs)


def free_cell(state: Any, rng: Rng, width: int, taken: tuple[int, int]) -> tuple[int, int]:
    """A random floor cell in the first `width` columns, other than `taken`."""
    while True:
        x, y = rng.integers(width), rng.integers(len(state.grid))
        if state.grid[x, y] == FLOOR and (x, y) != taken:
            return x, y


def place_agent(state: Any, rng: Rng, width: int) -> None:
    state.x, state.y = free_cell(state, rng, width, (0, 0))
    state.direction = rng.integers(4)


def checked_size(size: object, least: int) -> int:
    return integer("size", size, least, LARGEST_SIZE)


def checked_place(name: str, place: Any, size: int) -> np.ndarray:
    """An (x, y) inside the wall. None, which stands for a random one, becomes (0, 0)."""
    if place is None:
        return np.zeros(2, int)
    if np.shape(place) != (2,):
        raise ValueError(f"{name} must be (x, y) or None, not {place!r}")
    return np.array([integer(name, number, 1, size - 2) for number in place])
