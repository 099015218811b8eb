"""2048: slide the tiles, and merge equal neighbours."""

import numpy as np
from gymnasium.spaces import Box, Discrete

import batchsim


def merge(row):
    tiles = [tile for tile in row if tile != 0]
    merged, score = [], 0
    while tiles:
        tile = tiles.pop(0)
        if tiles and tiles[0] == tile:
            tile += tiles.pop(0)
            score += tile
        merged.append(tile)
    return merged + [0] * (len(row) - len(merged)), score


def slide(board, direction):
    results = [merge(row) for row in np.rot90(board, direction)]
    moved = np.array([row for row, _ in results])
    return np.rot90(moved, -direction), sum(score for _, score in results)


def add_tile(board, rng):
    rows, columns = np.nonzero(board == 0)
    pick = rng.integers(len(rows))
    board[rows[pick], columns[pick]] = rng.choice([2, 4], p=[0.9, 0.1])


def is_stuck(board):
    return board.all() and all(np.diff(board, axis=axis).all() for axis in (0, 1))


class Tiles(batchsim.Task):
    observation_space = Box(0, 17, (4, 4), dtype=np.uint8)
    action_space = Discrete(4)

    class State:
        board = np.zeros((4, 4), dtype=int)

    class Info:
        highest: int

    def action_mask(state):
        return [not np.array_equal(slide(state.board, way)[0], state.board) for way in range(4)]

    def reset(state, rng):
        for _ in range(2):
            add_tile(state.board, rng)

    def step(state, action, rng, info):
        board, score = slide(state.board, action)
        if (board != state.board).any():
            add_tile(board, rng)
        state.board = board
        info.highest = board.max()
        return score, is_stuck(board)

    def observe(state):
        return np.log2(np.maximum(state.board, 1)).round().astype(np.uint8)
