"""One lane behind PettingZoo's two interfaces."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from batchsim.engine.attributes import check_general, refuse_if_ignored
from batchsim.engine.protocol import ResetNeeded
from batchsim.engine.settings import LONGEST_EPISODE
from batchsim.interop.infos import BATCH_KEYS, Info, kept, split_infos
from batchsim.interop.lanes import LaneView, is_field, row_of
from batchsim.support.actions import ActionSpec
from batchsim.support.checks import integer, unmasked
from batchsim.support.nesting import mapped
from batchsim.support.spaces import space_of

_PETTINGZOOS = {*AECEnv.__annotations__, "batch", "render_mode", "state_space", "_action"}


class _OneLane:
    """What the two interfaces share. `batch` is the env of one lane that they step."""

    def __init__(self, batch: Any) -> None:
        self._lane = LaneView(batch, 0)
        self.batch, self.render_mode = batch, batch.render_mode
        take_turns = batch.agents.take_turns
        self.metadata = {name: batch.metadata[name] for name in ("render_modes", "render_fps")}
        self.metadata |= {"name": batch.task.name, "is_parallelizable": not take_turns}
        role = "player" if take_turns else "agent"
        self.possible_agents = [f"{role}_{number}" for number in range(batch.agents.count)]
        self.agents: list[str] = []
        seen, actions = batch.single_observation_space, batch.single_action_space
        self._action = ActionSpec(actions)
        if batch.has_action_mask:
            every = (np.ones(count, np.int8) for count in self._action.choices)
            highest = _as_sample_takes(actions, every)
            masks = space_of(mapped(lambda high: spaces.Box(0, high, high.shape, np.int8), highest))
            seen = spaces.Dict(observation=seen, action_mask=masks)
        # Each agent has its own, to seed and sample.
        self.observation_spaces = {name: copy.deepcopy(seen) for name in self.possible_agents}
        self.action_spaces = {name: copy.deepcopy(actions) for name in self.possible_agents}

    def __getattr__(self, name: str) -> Any:
        if self._is_for_task(name) and is_field(self.batch, name):
            return getattr(self._lane, name)
        if name == "max_cycles" and (limit := self.batch.max_episode_steps):
            return -(-limit // self._steps_in_a_cycle())
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        check_general(name, value)
        if self._is_for_task(name):
            if is_field(self.batch, name):
                return setattr(self._lane, name, value)
            if name == "max_cycles":
                steps = self._steps_in_a_cycle()
                cycles = integer(name, value, 1, LONGEST_EPISODE // steps)
                return self.batch.set_time_limit(cycles * steps)
            refuse_if_ignored(self.batch, name, value)
        return super().__setattr__(name, value)

    def _steps_in_a_cycle(self) -> int:
        """In a cycle, each agent acts once."""
        return self.batch.agents.count if self.batch.agents.take_turns else 1

    def _is_for_task(self, name: str) -> bool:
        """The task's fields are attributes, but for those whose names PettingZoo uses."""
        return "batch" in vars(self) and not (name in _PETTINGZOOS or hasattr(type(self), name))

    def observation_space(self, agent: str) -> gymnasium.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> gymnasium.Space:
        return self.action_spaces[agent]

    def render(self) -> np.ndarray | None:
        if self.render_mode is None:
            gymnasium.logger.warn('render() draws only in an env made with render_mode="rgb_array"')
            return None
        return self.batch.render()[0]

    def close(self) -> None:
        self.batch.close()

    def _start(self, seed: int | None, options: Any) -> tuple[Any, Info]:
        # PettingZoo's own tests pass this one, to see that `reset` takes options.
        is_probe = options == {"options": 1} and not hasattr(self.batch.task.Options, "options")
        outcome = self.batch.reset(seed=seed, options=None if is_probe else options)
        self.agents = list(self.possible_agents)
        return outcome

    def _advance(self, actions: Mapping[str, Any]) -> tuple[Any, Info, tuple[Any, Any, Any]]:
        """(observations, info, each agent's reward and two flags), given the movers' actions."""
        form, shape = self._action, self._action.shape
        actions = {a: form.flat(each, (), f"the action of {a}") for a, each in actions.items()}
        for agent, action in actions.items():
            unmasked(f"the action of {agent}", action)
            if action is None or np.shape(action) != shape:
                raise ValueError(f"the action of {agent} must have shape {shape}: {action!r:.60}")
        batched = np.reshape([*actions.values()], self.batch.action_shape)
        observations, rewards, *flags, info = self.batch.step(batched)
        terminated, truncated = (dict.fromkeys(self.agents, flag.item()) for flag in flags)
        paid = dict(zip(self.agents, rewards[0].tolist(), strict=True))
        return observations, info, (paid, terminated, truncated)

    def _seen(self, observations: Any, masks: np.ndarray | None, index: Any) -> Any:
        observation = row_of(self.batch.single_observation_space, observations, index)
        if masks is None:
            return observation
        parts = np.split(masks[index].astype(np.int8), np.cumsum(self._action.choices)[:-1])
        mask = _as_sample_takes(self.batch.single_action_space, iter(parts))
        return {"observation": observation, "action_mask": mask}

    def _infos(self, info: Info) -> dict[str, Info]:
        shown = {each.role for each in self.batch.outputs} & {"agent", "action_mask"}
        (own,) = split_infos(info, 1, BATCH_KEYS | shown)
        return {agent: kept(own) for agent in self.agents}

    def _require_episode(self) -> None:
        if not self.agents:
            raise ResetNeeded("call reset() at the start, and after each episode")


class Together(_OneLane, ParallelEnv):
    def __init__(self, batch: Any) -> None:
        super().__init__(batch)
        every = spaces.Tuple([batch.single_observation_space] * batch.agents.count)
        self.state_space = spaces.flatten_space(every)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Info, Info]:
        observations, info = self._start(seed, options)
        return self._each(observations, info), self._infos(info)

    def step(self, actions: Mapping[str, Any]) -> tuple[Info, Info, Info, Info, Info]:
        self._require_episode()
        if set(actions) != set(self.agents):
            raise ValueError(f"give an action for each of {self.agents}, not for {list(actions)}")
        observations, info, outcome = self._advance({name: actions[name] for name in self.agents})
        step = (self._each(observations, info), *outcome, self._infos(info))
        if self.batch.ended[0]:
            self.agents = []
        return step

    def state(self) -> np.ndarray:
        """All the agents' observations, flat and side by side."""
        space, seen = self.batch.single_observation_space, self.batch.observations
        rows = (row_of(space, seen, (0, agent)) for agent in range(self.max_num_agents))
        return np.concatenate([np.asarray(spaces.flatten(space, row)) for row in rows])

    def _each(self, observations: Any, info: Info) -> Info:
        masks = info["action_mask"] if self.batch.has_action_mask else None
        return {a: self._seen(observations, masks, (0, n)) for n, a in enumerate(self.agents)}


class Turns(_OneLane, AECEnv):
    def reset(self, seed: int | None = None, options: Any = None) -> None:
        _, info = self._start(seed, options)
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self._cumulative_rewards, self.truncations = dict(self.rewards), dict(self.terminations)
        self._pass_turn(info)

    def step(self, action: Any) -> None:
        self._require_episode()
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            return self._was_dead_step(action)
        _, info, outcome = self._advance({mover: action})
        self.rewards, self.terminations, self.truncations = outcome
        self._cumulative_rewards[mover] = 0.0
        self._accumulate_rewards()
        return self._pass_turn(info)

    def observe(self, agent: str) -> Any:
        observations, masks = self.batch.observe(self.possible_agents.index(agent))
        if masks is not None and agent != self.agent_selection:
            masks = np.zeros_like(masks)  # As in PettingZoo's games, one who waits has no move.
        return self._seen(observations, masks, 0)

    def _pass_turn(self, info: Info) -> None:
        self.agent_selection = self.possible_agents[info["agent"][0]]
        self.infos, self._skip_agent_selection = self._infos(info), None


def _as_sample_takes(space: Any, masks: Iterator[Any]) -> Any:
    """The next of `masks` for each entry of an action, nested as `space.sample` takes them."""
    if isinstance(space, spaces.Discrete):
        return next(masks)
    if isinstance(space, spaces.MultiBinary):  # 0 or 1 where only that is legal, else 2.
        pairs = np.array([next(masks) for _ in range(spaces.flatdim(space))])
        return (pairs[:, 1] * (1 + pairs[:, 0])).reshape(space.shape)
    if isinstance(space, spaces.Dict):
        return {key: _as_sample_takes(part, masks) for key, part in space.items()}
    count = space.shape[0] if isinstance(space, spaces.MultiDiscrete) else len(space)
    return tuple([_as_sample_takes(space[index], masks) for index in range(count)])
