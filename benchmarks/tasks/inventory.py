"""A shop with lost sales, twice: as it comes to mind, and tuned by hand. Both give one result."""

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

import batchsim

DELAY, SIZES, SHELF = 3, 16, 40
OPENING_STOCKS, CHANCES = (5, 10, 15), (0.25, 0.5, 0.25)


def orders_that_fit(state):
    return state.on_hand + state.on_order.sum() + np.arange(SIZES) <= SHELF


class Inventory(batchsim.Task):
    observation_space = Dict(action_mask=MultiBinary(SIZES), obs=Box(0, SHELF, (1 + DELAY,)))
    action_space = Discrete(SIZES)
    max_episode_steps = 100

    class State:
        on_hand: int
        on_order = np.zeros(DELAY, int)

    class Params:
        mean_demand: float = 5.0
        storage_cost: float = 1.0
        shortage_cost: float = 9.0

    class Info:
        demand: int

    def reset(state, rng):
        state.on_hand = rng.choice(OPENING_STOCKS, p=CHANCES)

    def step(state, params, action, rng, info):
        if not orders_that_fit(state)[action]:
            raise ValueError(f"an order of {action} does not fit")
        info.demand = rng.poisson(params.mean_demand)
        left = state.on_hand + state.on_order[0] - info.demand
        state.on_order = np.concatenate([state.on_order[1:], [action]])
        state.on_hand, short = np.maximum([left, -left], 0)
        return -(params.storage_cost * state.on_hand + params.shortage_cost * short), False

    def action_mask(state):
        return orders_that_fit(state)

    def observe(state):
        return {"obs": np.r_[state.on_hand, state.on_order], "action_mask": orders_that_fit(state)}


FITS = np.arange(SIZES) <= np.arange(SHELF + 1)[:, None]  # By the room that is left.


class TunedInventory(Inventory):
    """Number fields only, a running total, masks from a table, and no check of the order."""

    check_bounds = False

    class State:
        on_hand: int
        soon: int
        later: int
        last: int
        room: int

    def reset(state, rng):
        state.on_hand = rng.choice(OPENING_STOCKS, p=CHANCES)
        state.room = SHELF - state.on_hand

    def step(state, params, action, rng, info):
        info.demand = rng.poisson(params.mean_demand)
        stock = state.on_hand + state.soon
        sold = min(stock, info.demand)
        state.on_hand, state.room = stock - sold, state.room + sold - action
        state.soon, state.later, state.last = state.later, state.last, action
        short = info.demand - sold
        return -(params.storage_cost * state.on_hand + params.shortage_cost * short), False

    def action_mask(state):
        return FITS[state.room]

    def observe(state):
        levels = (state.on_hand, state.soon, state.later, state.last)
        return {"obs": levels, "action_mask": FITS[state.room]}
