"""The shapes that an env gives to a rollout."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode

from batchsim.engine.protocol import mode_of
from batchsim.engine.storage.observations import ObservationSpec
from batchsim.engine.task import Agents
from batchsim.support.actions import ActionSpec

Key = tuple[str, str | None]
"""An array's role and name, as in `BatchEnv.outputs`."""
ArrayType = tuple[tuple[int, ...], Any]
"""A shape and a dtype."""

FIRST, MASK, AGENT = ("first", None), ("action_mask", None), ("agent", None)
REWARD, TERMINATED, TRUNCATED = ("reward", None), ("terminated", None), ("truncated", None)
VALID = ("valid", None)


class RolloutSpec(NamedTuple):
    """Envs with equal specs can fill the same rollout."""

    lanes: int
    observation: ObservationSpec
    action: ActionSpec
    """Of one agent."""
    autoreset_mode: AutoresetMode
    agents: Agents | None
    action_mask: bool = False

    @classmethod
    def of(cls, env: Any) -> "RolloutSpec":
        """The env's spec without masks, since most envs tell of those only when they are reset."""
        seen, action = ObservationSpec.of_env(env), ActionSpec(env.single_action_space)
        agents = getattr(getattr(env, "unwrapped", env), "agents", None)
        agents = agents if isinstance(agents, Agents) else None  # Other libraries use the name too.
        return cls(env.num_envs, seen, action, mode_of(env), agents)

    @property
    def deciders(self) -> tuple[int, ...]:
        """The leading axes of a step's observations, masks and actions: (B,) or (B, A)."""
        return (self.lanes, *(self.agents.axis if self.agents else ()))

    @property
    def action_shape(self) -> tuple[int, ...]:
        """Of a step's flat actions."""
        return (*self.deciders, *self.action.shape)

    @property
    def earners(self) -> tuple[int, ...]:
        """The shape of a step's rewards: (B,) or (B, A)."""
        return (self.lanes, self.agents.count) if self.agents else (self.lanes,)

    @property
    def takes_turns(self) -> bool:
        return self.agents is not None and self.agents.take_turns

    @property
    def seats(self) -> int:
        """The agents who take turns in a lane, or 1."""
        return self.earners[1] if self.takes_turns else 1

    @property
    def parts(self) -> list[Key]:
        return [("observation", part.key) for part in self.observation.parts]

    def observations(self, arrays: Mapping[Key, np.ndarray]) -> Any:
        """An array, or dicts and tuples of them, as the env gives it."""
        return self.observation.pack([arrays[key] for key in self.parts])
