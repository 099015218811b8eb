"""The policy "random", and where its draws come from."""

import copy
import zlib
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv
from gymnasium.vector.utils import batch_space

from batchsim.engine.storage.actions import draw_legal
from batchsim.learn.rollout.cursor import cursor_of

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


def is_random(policy: Any) -> bool:
    """Whether it is "random". Any other text is refused."""
    if isinstance(policy, str) and policy != RANDOM:
        raise ValueError(f'a policy is a callable, or "{RANDOM}", not {policy!r}')
    return isinstance(policy, str)


def policy_named(env: Any, policy: Any, seed: Any, stream: int) -> Any:
    """`policy`, or the one that "random" stands for. Its draws follow from the lanes' `seed`."""
    return RandomPlay(env, generator_from(seed, stream)) if is_random(policy) else policy


def generator_from(seed: Any, stream: int) -> np.random.Generator:
    """One of many that follow from the `seed` of a reset. Without a seed, it is a fresh one."""
    seeds = np.ravel(np.array(seed, object)).tolist()
    entropy = None if None in seeds else [int(each) for each in seeds]
    return np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(stream,)))


def next_generator(env: Any) -> np.random.Generator:
    """Another at each call, and the same ones after each reset with one seed.

    The env's own generator is not drawn from, since its lanes or wrappers may use it.
    """
    inner, cursor = getattr(env, "unwrapped", env), cursor_of(env)
    cursor.catch_up(env)
    own: Any = getattr(inner, "np_random", None)
    own = own[0] if isinstance(own, tuple) else own  # A SyncVectorEnv gives each lane's.
    is_generator = isinstance(own, np.random.Generator)
    if is_generator and not isinstance(inner, AsyncVectorEnv):
        return own.spawn(1)[0]
    # Another process sends a copy, which forgets what it has spawned.
    state = [own.integers(2**63)] if is_generator else []
    state += [zlib.crc32(each.tobytes()) for each in cursor.shown.values()]
    cursor.generators += 1
    return generator_from(state, cursor.generators)
