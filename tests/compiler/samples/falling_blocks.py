"""Drop a piece in a column, at one of four rotations. Full rows vanish."""

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

import batchsim

HEIGHT, WIDTH = 10, 5
PIECES = [
    np.array([[1, 1, 1]]),
    np.array([[1, 1], [1, 1]]),
    np.array([[1, 0], [1, 1]]),
    np.array([[0, 1, 0], [1, 1, 1]]),
]
SCORES = {0: 0, 1: 1, 2: 3, 3: 6}


def heights(board):
    return np.where(board.any(axis=0), HEIGHT - board.argmax(axis=0), 0)


def holes(board):
    covered = np.cumsum(board, axis=0) > 0
    return int(np.logical_and(covered, board == 0).sum())


class FallingBlocks(batchsim.Task):
    observation_space = Dict(
        {
            "board": MultiBinary((HEIGHT, WIDTH)),
            "heights": Box(0, HEIGHT, (WIDTH,), dtype=np.int64),
            "piece": Discrete(len(PIECES)),
        }
    )
    action_space = MultiDiscrete([4, WIDTH])

    class State:
        board = np.zeros((HEIGHT, WIDTH), dtype=np.int8)
        bag = np.arange(len(PIECES))
        drawn: int

    def reset(state, rng):
        state.bag = rng.permutation(len(PIECES))

    def step(state, action, rng):
        turns, column = action
        piece = np.rot90(PIECES[state.bag[state.drawn]], k=turns)
        tall, wide = piece.shape
        column = min(column, WIDTH - wide)

        def fits(row):
            window = state.board[row : row + tall, column : column + wide]
            return row + tall <= HEIGHT and not np.any(window & piece)

        if not fits(0):
            return -2, True
        row = 0
        while fits(row + 1):
            row += 1
        before = holes(state.board)
        state.board[row : row + tall, column : column + wide] += piece

        full = state.board.all(axis=1)
        cleared = int(full.sum())
        if cleared:
            state.board = np.vstack([np.zeros((cleared, WIDTH), np.int8), state.board[~full]])

        state.drawn += 1
        if state.drawn == len(state.bag):
            rng.shuffle(state.bag)
            state.drawn = 0
        return SCORES.get(cleared, 10) - 0.1 * (holes(state.board) - before), False

    def observe(state):
        return {
            "board": state.board,
            "heights": heights(state.board),
            "piece": state.bag[state.drawn],
        }
