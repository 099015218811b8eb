"""Five-card draw against a pay table: choose the cards to hold, and draw the rest."""

from enum import IntEnum

import numpy as np
from gymnasium.spaces import MultiDiscrete

import batchsim


class Hand(IntEnum):
    NOTHING = 0
    HIGH_PAIR = 1
    TWO_PAIR = 2
    THREE = 3
    STRAIGHT = 4
    FLUSH = 5
    FULL_HOUSE = 6
    FOUR = 7
    STRAIGHT_FLUSH = 8


PAYOUTS = dict(zip(Hand, [0, 1, 2, 3, 4, 6, 9, 25, 50], strict=True))
JACK, ACE = 9, 12


def classify(cards):
    ranks, suits = np.sort(cards % 13), cards // 13
    counts = np.bincount(ranks, minlength=13)
    pattern = sorted((count for count in counts if count), reverse=True)
    flush = len(np.unique(suits)) == 1
    straight = np.all(np.diff(ranks) == 1) or ranks.tolist() == [0, 1, 2, 3, ACE]

    if straight and flush:
        return Hand.STRAIGHT_FLUSH
    if pattern[0] == 4:
        return Hand.FOUR
    if pattern == [3, 2]:
        return Hand.FULL_HOUSE
    if flush or straight:
        return Hand.FLUSH if flush else Hand.STRAIGHT
    if 3 in pattern:
        return Hand.THREE
    if pattern.count(2) == 2:
        return Hand.TWO_PAIR
    if any(counts[rank] == 2 for rank in range(JACK, ACE + 1)):
        return Hand.HIGH_PAIR
    return Hand.NOTHING


def deal(state, rng):
    deck = np.arange(52)
    rng.shuffle(deck)
    state.hand, state.stock = deck[:5], deck[5:]


class DrawPoker(batchsim.Task):
    observation_space = MultiDiscrete([13] * 5 + [4] * 5)
    action_space = MultiDiscrete([2] * 5)
    max_episode_steps = 50

    class State:
        hand = np.zeros(5, dtype=int)
        stock = np.zeros(47, dtype=int)
        credits: int = 10

    class Info:
        made: int

    def reset(state, rng):
        deal(state, rng)

    def step(state, action, rng, info):
        discarded = ~action.astype(bool)
        state.hand[discarded] = state.stock[: discarded.sum()]
        made = classify(state.hand)
        info.made = int(made)
        winnings = PAYOUTS[made] - 1
        state.credits += winnings
        deal(state, rng)
        return winnings, state.credits <= 0

    def observe(state):
        suits, ranks = np.divmod(state.hand, 13)
        return np.concatenate((ranks, suits))
