"""The scenes of the tasks for several agents."""

import numpy as np

from batchsim.support.canvas import BLUE, GREEN, HEIGHT, INK, ORANGE, PAPER, RED, Canvas
from batchsim.tasks.grids.pictures import Board


def connect_four(discs: np.ndarray) -> np.ndarray:
    """`discs` are by row, column and player."""
    rows, columns, _ = discs.shape
    board = Board(columns, rows)
    board.canvas.box((-0.6, 0.6), (columns - 0.4, 0.4 - rows), BLUE)
    for row, column in np.ndindex(rows, columns):
        first, second = discs[row, column]
        board.disc((column, row), 0.4, RED if first else ORANGE if second else PAPER)
    return board.canvas.pixels


def particles(agents: np.ndarray, radius: float, landmarks: np.ndarray) -> np.ndarray:
    """The view widens to keep every agent in it."""
    scale = HEIGHT / 2 / (max(1.0, np.abs(agents).max()) + 1.5 * radius)
    canvas = Canvas((0.0, 0.0), scale)
    for index, position in enumerate(agents):
        canvas.disc(tuple(position), radius * scale, (BLUE, ORANGE, GREEN, RED)[index % 4])
    for position in landmarks:
        canvas.disc(tuple(position), radius * scale / 3, INK)
    return canvas.pixels
