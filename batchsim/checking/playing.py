"""Playing an env at random, and laying out all that one call gives as named arrays."""

from typing import Any

import numpy as np

from batchsim.engine.env import BatchEnv
from batchsim.support.actions import ActionSpec
from batchsim.support.nesting import leaves
from batchsim.tasks import is_imported

OUTCOMES = ("reward", "terminated", "truncated")
# Lanes hold their action with these chances, to get where a random walk rarely goes.
_HOLDING = (0.0, 0.5, 0.9, 0.99)

Values = dict[str, np.ndarray]


class RandomPlayer:
    """Each call gives the next flat actions for `env`: legal ones, if it has masks."""

    def __init__(self, env: BatchEnv, seed: int) -> None:
        self._env, self._rng = env, np.random.default_rng(seed)
        env.action_space.seed(seed)
        self._spec = ActionSpec(env.single_action_space)
        self._actions = self._sample()

    def __call__(self) -> np.ndarray:
        env, actions = self._env, self._actions
        changing = self._rng.random(env.num_envs) >= np.resize(_HOLDING, env.num_envs)
        actions[changing] = self._sample()[changing]
        if env.has_action_mask:
            entries = actions.reshape(*env.action_masks().shape[:-1], -1)
            for index, (start, legal) in enumerate(mask_parts(env, env.action_masks())):
                scores = self._rng.random(legal.shape)
                np.put_along_axis(scores, entries[..., [index]] - start, 2.0, axis=-1)
                entries[..., index] = start + np.where(legal, scores, -1).argmax(axis=-1)
        return actions.copy()

    def _sample(self) -> np.ndarray:
        env = self._env
        leading = (env.num_envs, *(env.agents.axis if env.agents else ()))
        return self._spec.flat(env.action_space.sample(), leading)


def mask_parts(env: BatchEnv, masks: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """For each entry of an action, (its lowest value, its columns of `masks`)."""
    spec = ActionSpec(env.single_action_space)
    parts = np.split(masks, np.cumsum(spec.choices)[:-1], axis=-1)
    return list(zip(np.ravel(spec.low), parts, strict=True))


def play(env: BatchEnv, actions: np.ndarray | None, seed: int) -> Values:
    """Step, or without `actions` reset. The state comes first, as the cause of the rest."""
    observations, *outcomes, info = env.reset(seed=seed) if actions is None else env.step(actions)
    del info["first"]
    arrays = {} if is_imported(env.task) else env.snapshot().arrays
    state = {key: array for key, array in arrays.items() if key.startswith("state.")}
    infos = {".".join(map(str, ("info", *path))): array for path, array in leaves(info)}
    return state | labelled(env, observations) | dict(zip(OUTCOMES, outcomes, strict=False)) | infos


def labelled(env: BatchEnv, observations: Any) -> Values:
    spec = env.observation_spec
    return {part.label: a for part, a in zip(spec.parts, spec.unpack(observations), strict=True)}
