"""One policy against another."""

from dataclasses import replace
from typing import Any

import numpy as np

from batchsim.learn.policy import Player
from batchsim.learn.rollout.collection import player_for, read_answer
from batchsim.learn.rollout.cursor import cursor_of
from batchsim.learn.rollout.random_play import policy_named
from batchsim.support import checks
from batchsim.support.tensors import policy_caller


class Match:
    """`policy` acts for the agent `seat`, and `opponent` for all the others.

    Both are called on the whole batch, in the shape that they know, and the right answers are kept.
    """

    def __init__(self, env: Any, policy: Any, opponent: Any, seat: int, seed: Any = None) -> None:
        spec = cursor_of(env).spec
        if spec.agents is None or spec.agents.count < 2:
            raise ValueError("an opponent needs a task with several agents")
        self._seat = checks.integer("seat", seat, 0, spec.agents.count - 1)
        self._spec = spec
        self._observation, self._seats = spec.observation, np.arange(spec.agents.count)[None]
        self._calls = [
            policy_caller(_afresh(player_for(env, policy_named(env, each, seed, stream))))
            for stream, each in enumerate((policy, opponent))
        ]

    def __call__(
        self, observations: Any, first: np.ndarray, action_mask: Any = None, agent: Any = None
    ) -> np.ndarray:
        tables = [None if each is None else each[None] for each in (action_mask, agent)]
        own, others = (
            read_answer(
                call(self._observation.map(np.copy, observations), first[None], 0, *tables),
                self._spec,
            )[0]
            for call in self._calls
        )
        is_own = (self._seats if agent is None else agent) == self._seat
        return np.where(is_own.reshape(is_own.shape + (1,) * (own.ndim - is_own.ndim)), own, others)


def _afresh(player: Any) -> Any:
    """Each side has a memory of its own, also where both are one player."""
    remembers = isinstance(player, Player) and player.policy.state_size
    return replace(player, states=None) if remembers else player
