"""One lane as an ordinary Gymnasium env: what `gymnasium.make` builds."""

from typing import Any

import gymnasium
import numpy as np

from batchsim.engine.settings import LONGEST_EPISODE
from batchsim.interop.registration import SPECS
from batchsim.tasks import make


class SingleEnv(gymnasium.Env):
    """The task's state fields and parameters are attributes, as in Gymnasium's own envs."""

    metadata = {"render_modes": ["rgb_array"]}

    def __init__(self, task: str, **options: Any) -> None:
        for name in ("num_envs", "autoreset_mode", "copy"):
            if name in options:
                raise ValueError(f"{name} is for batches: use gymnasium.make_vec or batchsim.make")
        if SPECS[task][0]:  # gymnasium.make adds a TimeLimit, which may be longer than the task's.
            options.setdefault("max_episode_steps", LONGEST_EPISODE)
        batch = make(task, autoreset_mode="disabled", **options)
        if batch.num_envs != 1:
            raise ValueError(f"these options give {batch.num_envs} lanes: use gymnasium.make_vec")
        self.observation_space = batch.single_observation_space
        self.action_space = batch.single_action_space
        self.render_mode = batch.render_mode
        self.metadata = {name: batch.metadata[name] for name in ("render_modes", "render_fps")}
        self._batch, self._fields = batch, frozenset(batch._fields.public)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observations, info = self._batch.reset(seed=[seed], options=options)
        super().reset(seed=None if seed is None else int(seed))
        return observations[0], _lane_info(info)

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if np.shape(action) != self.action_space.shape:
            raise ValueError(
                f"the action must have shape {self.action_space.shape}, not {np.shape(action)}"
            )
        observations, reward, terminated, truncated, info = self._batch.step(
            np.asarray(action)[None]
        )
        return observations[0], reward.item(), terminated.item(), truncated.item(), _lane_info(info)

    def render(self) -> Any:
        if self.render_mode is None:
            gymnasium.logger.warn('render() draws only in an env made with render_mode="rgb_array"')
            return None
        return self._batch.render()[0]

    def close(self) -> None:
        self._batch.close()

    @property
    def state(self) -> np.ndarray:
        """The state fields in one flat array, which for a classic task is Gymnasium's `state`."""
        return np.hstack([np.ravel(getattr(self, name)) for name in self._state_names()])

    @state.setter
    def state(self, values: Any) -> None:
        names = self._state_names()
        if np.shape(values) != (len(names),):
            raise ValueError(f"state takes one number for each of {', '.join(names)}")
        self._batch.set_attrs(dict(zip(names, values, strict=True)))

    def _state_names(self) -> list[str]:
        return [name for name in vars(self._batch.task.state) if name in self._fields]

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_fields", ()):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return _plain(self._batch.get_attr(name)[0])

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self).get("_fields", ()):
            self._batch.set_attr(name, [value] if np.ndim(value) else value)
        else:
            super().__setattr__(name, value)


def _plain(row: Any) -> Any:
    return row if row.ndim else row.item()


def _lane_info(info: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _plain(values[0])
        for name, values in info.items()
        if name != "first" and not (name.startswith("_") and name[1:] in info)
    }
