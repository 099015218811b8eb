"""Routing a van with masks, selections and a sort. Its twin is twins/deliveries.c."""

import numpy as np
from gymnasium.spaces import Box, Discrete

import batchsim

STOPS, ZONES, NEAREST, CAPACITY = 16, 4, 4, 30
DEPOT = 0


def distances(state):
    return np.linalg.norm(state.places - state.places[state.at], axis=1)


class Deliveries(batchsim.Task):
    observation_space = Box(-np.inf, np.inf, (4 * NEAREST + ZONES + 3,))
    action_space = Discrete(STOPS)

    class State:
        places = np.zeros((STOPS, 2))
        demand = np.zeros(STOPS, int)
        zone = np.zeros(STOPS, int)
        at: int = DEPOT
        load: int = CAPACITY

    def reset(state, rng):
        state.places = rng.random((STOPS, 2))
        state.demand = 1 + (9 * rng.random(STOPS)).astype(int)
        state.demand[DEPOT] = 0
        state.zone = (state.places > 0.5) @ np.array([1, 2])

    def action_mask(state):
        legal = (state.demand > 0) & (state.demand <= state.load)
        legal[DEPOT] = state.at != DEPOT or not legal.any()
        return legal

    def step(state, action):
        length = np.linalg.norm(state.places[action] - state.places[state.at])
        state.at = action
        state.load = CAPACITY if action == DEPOT else state.load - state.demand[action]
        state.demand[action] = 0
        return -length, action == DEPOT and not state.demand.any()

    def observe(state):
        away, waiting = distances(state), np.flatnonzero(state.demand)
        nearest = waiting[np.argsort(away[waiting], kind="stable")[:NEAREST]]
        table = np.zeros((NEAREST, 4))
        table[: len(nearest)] = np.column_stack(
            [
                state.places[nearest] - state.places[state.at],
                away[nearest],
                state.demand[nearest] / CAPACITY,
            ]
        )
        owed = np.bincount(state.zone[waiting], state.demand[waiting], ZONES) / CAPACITY
        farthest = away[waiting].max() if len(waiting) else 0.0
        return np.r_[table.ravel(), owed, farthest, away[DEPOT], state.load / CAPACITY]
