"""Policies for evaluation: random legal play, and one policy against another."""

import copy
from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space

from batchsim.engine.storage.actions import draw_legal
from batchsim.learn.rollout.collection import player_for, read_answer
from batchsim.learn.rollout.cursor import cursor_of
from batchsim.support import checks
from batchsim.support.tensors import policy_caller

RANDOM = "random"


class RandomPlay:
    """Draws evenly from the legal actions of `env`."""

    def __init__(self, env: Any, rng: np.random.Generator) -> None:
        cursor = cursor_of(env)
        self._rng, self._choices = rng, cursor.choices
        self._space = copy.deepcopy(env.single_action_space)
        self._action, self._shape = cursor.spec.action, cursor.spec.action_shape
        if not len(self._choices):
            for count in reversed(cursor.spec.deciders):
                self._space = batch_space(self._space, count)
            self._space.seed(int(rng.integers(2**63)))
        self._all = np.broadcast_to(True, (*cursor.spec.deciders, self._choices.sum()))

    def __call__(self, observations: Any, action_mask: np.ndarray | None = None) -> Any:
        if not len(self._choices):
            return self._space.sample()
        masks = self._all if action_mask is None else action_mask
        drawn = draw_legal(self._rng, masks, self._choices).reshape(self._shape)
        return self._action.nested(drawn + self._action.low)


def policy_named(env: Any, policy: Any, seed: Any, stream: int) -> Any:
    """`policy`, or the one that "random" stands for. Its draws follow from the lanes' `seed`."""
    if not isinstance(policy, str):
        return policy
    if policy != RANDOM:
        raise ValueError(f'a policy is a callable, or "{RANDOM}", not {policy!r}')
    seeds = np.ravel(np.array(seed, object)).tolist()
    entropy = None if None in seeds else [int(each) for each in seeds]
    sequence = np.random.SeedSequence(entropy, spawn_key=(stream,))
    return RandomPlay(env, np.random.default_rng(sequence))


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
            policy_caller(player_for(env, policy_named(env, each, seed, stream)))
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
