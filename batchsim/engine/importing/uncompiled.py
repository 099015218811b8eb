"""The rules and the infos of an imported env with `compiled=False`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from batchsim.engine.importing import infos, recording, rules
from batchsim.engine.importing.building import ENV
from batchsim.engine.importing.fields import IS_RESET, MASK_KEY, OutputFields
from batchsim.engine.importing.rules import EXTRAS, PROCESS
from batchsim.engine.kernel.lane_access import is_same_step_reset, lane_number
from batchsim.engine.objects.plain import PlainObjects
from batchsim.engine.rules import Rules
from batchsim.engine.storage.observations import ObservationSpec
from batchsim.engine.storage.outputs import ENGINES_KEYS, FIRST, Outputs
from batchsim.support.infos import Reported, free_key, info_packer


class LatestInfos:
    """Each lane's. Python can give any key at any time, so each call gets new arrays."""

    def __init__(self, lanes: int, notes: infos.Notes, has_mask: bool) -> None:
        self._infos: list[dict[Any, Any]] = [{} for _ in range(lanes)]
        self._notes, self._has_mask = dict(notes), has_mask

    def keep(self, lane: int, info: dict[Any, Any]) -> None:
        self._infos[lane] = infos.copy_of(info)

    def packed(self, only: np.ndarray | None = None) -> dict[Any, Any]:
        """With `only`, the masks keep to those lanes."""
        infos.note_all(self._notes, self._infos)
        arrays, reported = [np.ones(len(self._infos), np.bool_) if only is None else only], {}
        for entry in infos.entries_in(self._notes):
            key, *inner = entry.path
            if self._has_mask and key == MASK_KEY:
                continue
            found = [infos.look_up(info, entry) for info in self._infos]
            zero = np.zeros(entry.shape, entry.dtype)
            arrays.append(np.array([zero if x is None else x for x in found], entry.dtype))
            arrays.append(np.array([x is not None for x in found]))
            mask = len(arrays) - 1 if entry.comes_and_goes else None
            path = (free_key(key, ENGINES_KEYS), *inner)
            reported[path] = Reported(len(arrays) - 2, mask)
        return info_packer(reported, 0, only is not None)(arrays)


class PlainOutputs(Outputs):
    latest: LatestInfos

    def of_reset(self, arrays: Sequence[np.ndarray]) -> tuple[Any, dict[str, Any]]:
        observations, info = super().of_reset(arrays)
        return observations, info | self.latest.packed()

    def of_step(self, arrays: Sequence[np.ndarray]) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        *result, info = super().of_step(arrays)
        if "final_info" in info:
            info["final_info"] = info["final_info"] | self.latest.packed(arrays[FIRST])
        return *result, info | self.latest.packed()  # type: ignore[return-value]


def plain_rules(
    objects: PlainObjects, shown: OutputFields, spec: ObservationSpec, latest: LatestInfos
) -> Rules:
    record = recording.recorder(shown)

    def reset(state: Any) -> None:
        if getattr(state, IS_RESET):
            setattr(state, IS_RESET, False)
            return
        with objects.entered(lane := lane_number(state)) as roots, roots[PROCESS].in_force():
            env = roots[ENV]
            observation, info = rules.reset_env(env, env.unwrapped, roots[EXTRAS], None, None)
            record(state, env, roots[EXTRAS], observation, info)
        if not is_same_step_reset(state):  # Then the info is still the step's.
            latest.keep(lane, info)

    def step(state: Any, action: Any) -> tuple[float, bool, bool]:
        with objects.entered(lane := lane_number(state)) as roots, roots[PROCESS].in_force():
            observation, reward, terminated, truncated, info = roots[ENV].step(action)
            record(state, roots[ENV], roots[EXTRAS], observation, info)
        latest.keep(lane, info)
        return rules.outcome(reward, terminated, truncated)

    def extras_of(state: Any) -> Any:
        return objects.roots[lane_number(state)][EXTRAS]

    return Rules(reset, step, *rules.showing_rules(shown, spec, extras_of), None)
