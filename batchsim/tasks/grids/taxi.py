"""Taxi-v4: fetch a passenger from one of four stops, and drive them to another."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from batchsim.engine.task import Rng, Task
from batchsim.tasks.grids import pictures, toy_text
from batchsim.tasks.ranges import check_range

SOUTH, NORTH, EAST, WEST, PICK_UP, DROP_OFF = range(6)
# Cells count row by row, five to a row.
STOPS = (0, 4, 20, 23)
WALLS = (1, 6, 15, 17, 20, 22)  # The cells that have one to their east.
IN_TAXI, NO_STOP = 4, -1
# Where rain may take each move: ahead, to the left and to the right.
SKIDS = np.array(
    [(SOUTH, EAST, WEST), (NORTH, WEST, EAST), (EAST, NORTH, SOUTH), (WEST, SOUTH, NORTH)]
)


def _reached(cell: int) -> list[int]:
    row, column = divmod(cell, 5)
    east, west = column < 4 and cell not in WALLS, column > 0 and cell - 1 not in WALLS
    return [cell + 5 * (row < 4), cell - 5 * (row > 0), cell + east, cell - west, cell, cell]


REACHED = np.array([_reached(cell) for cell in range(25)], np.int8)  # By cell and action.
STOP_AT = np.array([STOPS.index(cell) if cell in STOPS else NO_STOP for cell in range(25)], np.int8)
STARTS = np.array([start for start in np.ndindex(25, 4, 4) if start[1] != start[2]], np.int8)
START_SHARES = toy_text.equal_shares(len(STARTS))


class Taxi(Task):
    """Fetch a passenger and drive them to their stop."""

    name = "Taxi-v4"
    observation_space = Discrete(500)
    action_space = Discrete(6)
    max_episode_steps = 200
    numpy_streams = True
    render_fps = 4
    ppo_preset = {"hidden": (32, 32), "total_steps": 600_000, "decay_steps": 200_000}

    class State:
        cell: int
        passenger: int  # A stop, or IN_TAXI.
        destination: int
        fickle: bool  # The passenger will name another stop once the taxi has moved off.

    class Params:
        is_rainy: bool = False
        rainy_probability: float = 0.8  # Of going ahead.
        fickle_passenger: bool = False
        fickle_probability: float = 0.3

    class Info:
        prob: float = 1.0

    @staticmethod
    def reset(state: State, params: Params, rng: Rng) -> None:
        state.cell, state.passenger, state.destination = STARTS[toy_text.draw(rng, START_SHARES)]
        state.fickle = params.fickle_passenger and rng.random() < params.fickle_probability

    @staticmethod
    def step(state: State, params: Params, rng: Rng, action: int, info: Info) -> tuple[int, bool]:
        draw = rng.random()  # Gymnasium draws in dry weather too.
        cell = REACHED[state.cell, action]
        if params.is_rainy and action < PICK_UP:
            sideways = (1 - params.rainy_probability) / 2
            skid = toy_text.one_of_three(draw, params.rainy_probability, sideways)
            info.prob = sideways if skid else params.rainy_probability
            if cell != state.cell:  # A taxi that faces a wall does not skid.
                cell = REACHED[state.cell, SKIDS[action, skid]]
        if state.fickle and state.passenger == IN_TAXI and cell != state.cell:
            other = rng.integers(3)
            state.destination = other + (other >= state.destination)
            state.fickle = False
        state.cell = cell

        may_pick_up, may_drop_off = may_serve(state)
        if may_pick_up and action == PICK_UP:
            state.passenger = IN_TAXI
        elif may_drop_off and action == DROP_OFF:
            state.passenger = STOP_AT[cell]
            if state.passenger == state.destination:
                return 20, True
        else:
            return -10 if action >= PICK_UP else -1, False
        return -1, False

    @staticmethod
    def observe(state: State) -> int:
        return (state.cell * 5 + state.passenger) * 4 + state.destination

    @staticmethod
    def action_mask(state: State) -> np.ndarray:
        """The actions that change something."""
        return np.array([*(REACHED[state.cell, :PICK_UP] != state.cell), *may_serve(state)])

    def render(self, state: Any) -> np.ndarray:
        waiting = None if state.passenger == IN_TAXI else STOPS[state.passenger]
        return pictures.taxi(WALLS, STOPS, state.cell, waiting, STOPS[state.destination])

    def validate(self, values: Mapping[str, np.ndarray]) -> None:
        check_range(values, 0, 1, "rainy_probability", "fickle_probability")
        for name, most in (("cell", 24), ("passenger", IN_TAXI), ("destination", 3)):
            check_range(values, 0, most, name)


def may_serve(state: Taxi.State) -> tuple[bool, bool]:
    """Whether the passenger can get in here, and whether out."""
    stop = STOP_AT[state.cell]
    return state.passenger == stop, state.passenger == IN_TAXI and stop != NO_STOP
