"""The scenes of the grid worlds. Their places are (column, row), with rows counted downwards."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from batchsim.support.canvas import (
    BLUE,
    FAINT,
    GREEN,
    GREY,
    HEIGHT,
    INK,
    ORANGE,
    PAPER,
    RED,
    WIDTH,
    Canvas,
    Colour,
    Point,
)

ICE, LIT = (205, 228, 242), (252, 240, 205)


class Board:
    """A canvas of square cells. Lengths are in cells."""

    def __init__(self, columns: int, rows: int) -> None:
        self.cell = min((WIDTH - 16) / columns, (HEIGHT - 16) / rows)
        self.canvas = Canvas(((columns - 1) / 2, (1 - rows) / 2), self.cell)

    def square(self, place: Any, colour: Colour, side: float = 0.94) -> None:
        half = side / 2
        self.canvas.box(_at(place, -half, -half), _at(place, half, half), colour)

    def disc(self, place: Any, radius: float, colour: Colour) -> None:
        self.canvas.disc(_at(place), radius * self.cell, colour)

    def line(self, place: Any, start: Any, end: Any, width: float, colour: Colour) -> None:
        """`start` and `end` are measured from `place`."""
        self.canvas.line(_at(place, *start), _at(place, *end), width * self.cell, colour)


def _at(place: Any, right: float = 0.0, down: float = 0.0) -> Point:
    return place[0] + right, -(place[1] + down)


def frozen_lake(self: Any, state: Any) -> np.ndarray:
    rows, columns = self.map.shape
    board = Board(columns, rows)
    for place, letter in np.ndenumerate(self.map.T):
        board.square(place, {"G": GREEN, "S": FAINT}.get(letter, ICE))
        if letter == "H":
            board.disc(place, 0.38, INK)
    board.disc(divmod(state.cell, columns)[::-1], 0.26, ORANGE)
    return board.canvas.pixels


def taxi(
    walls: Sequence[int], stops: Sequence[int], cab: int, waiting: int | None, destination: int
) -> np.ndarray:
    """All are cells. A wall is on its cell's east; a passenger who is not `waiting` rides."""
    board, places = Board(5, 5), [(cell % 5, cell // 5) for cell in range(25)]
    for cell, place in enumerate(places):
        board.square(place, GREEN if cell == destination else ICE if cell in stops else FAINT)
    for cell in walls:
        board.line(places[cell], (0.5, -0.46), (0.5, 0.46), 0.1, INK)
    board.line(places[cab], (-0.22, 0.1), (0.22, 0.1), 0.3, ORANGE)
    board.line(places[cab], (-0.06, -0.06), (0.06, -0.06), 0.34, ORANGE)
    for wheel in (-0.2, 0.2):
        board.disc(np.add(places[cab], (wheel, 0.27)), 0.09, INK)
    if waiting is None:
        board.disc(places[cab], 0.13, BLUE)
    else:
        board.disc(np.add(places[waiting], -0.29), 0.13, BLUE)
    return board.canvas.pixels


def minigrid(tiles: np.ndarray, seen: np.ndarray, agent: Any, heading: np.ndarray) -> np.ndarray:
    """`tiles` are names, by x and y. `seen` are the flat indices of those that the agent sees."""
    board = Board(*tiles.shape)
    is_seen = np.isin(np.arange(tiles.size), seen).reshape(tiles.shape)
    for place, tile in np.ndenumerate(tiles):
        floor = LIT if is_seen[place] else FAINT
        board.square(place, {"wall": GREY, "goal": GREEN, "lava": RED}.get(tile, floor))
        if tile.endswith("door"):
            board.square(place, ORANGE)
        if tile == "open door":
            board.square(place, floor, 0.72)
        elif tile == "locked door":
            board.line(place, (0, -0.08), (0, 0.12), 0.14, INK)
        elif tile == "key":
            board.line(place, (0, -0.1), (0, 0.32), 0.11, ORANGE)
            board.line(place, (0, 0.27), (0.17, 0.27), 0.11, ORANGE)
            board.disc(np.add(place, (0, -0.19)), 0.19, ORANGE)
            board.disc(np.add(place, (0, -0.19)), 0.08, PAPER)
    for side in (-0.24, 0.24):
        board.line(agent, 0.24 * heading, side * heading[::-1] - 0.2 * heading, 0.2, BLUE)
    return board.canvas.pixels
