"""What a compiled Gymnasium env is timed beside: its own Python, and any ports of its rules."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import SyncVectorEnv

from batchsim.bench.timing import NamedLoops, TimedLoop, action_pool, made_legal
from batchsim.support.actions import ActionSpec
from batchsim.tasks import TASKS, find_task

MINATAR = tuple(f"{game}-MinAtar" for game in ("Asterix", "Breakout", "Freeway", "SpaceInvaders"))
_MOST_LANES = 256  # SyncVectorEnv is no faster with more, and they may take long to build.


def port_of(env: gymnasium.Env) -> str | None:
    """The id under which batchsim or a peer has rewritten this env, if it has no wrappers."""
    kind = type(env)
    if kind.__module__ == "minatar.gym":
        game = getattr(env, "game").game_name()  # noqa: B009
        return f"{game.title().replace('_', '')}-MinAtar"
    if not kind.__module__.startswith("gymnasium.envs.classic_control."):
        return None
    place = f"{kind.__module__}:{kind.__name__}"
    ids = (name for name, spec in gymnasium.registry.items() if spec.entry_point == place)
    return next((name for name in ids if name in TASKS), None)


def own_python(task: str, lanes: int, **options: Any) -> NamedLoops:
    found: Any = find_task(task)
    count = min(lanes, _MOST_LANES)
    env = SyncVectorEnv([lambda: found.build(**options)] * count, copy=False)
    space, rng, (_, info) = env.single_action_space, np.random.default_rng(0), env.reset(seed=0)
    size, has_method = ActionSpec(space).choices.sum(), env.envs[0].has_wrapper_attr("action_masks")

    def masks_in(info: dict[str, Any]) -> np.ndarray:
        given = env.call("action_masks") if has_method else info.get("action_mask", [[0]] * count)
        rows = (np.ones(size) if row is None else np.hstack(row) for row in given)
        return np.array(list(rows)) != 0

    def legal(actions: Any, before: Any) -> Any:
        masks = masks_in(info if before is None else before[-1])
        return made_legal(actions, masks, space, rng)

    prepare = legal if size > 1 and masks_in(info).shape[1] == size else None
    loop = TimedLoop(env.step, action_pool(space, count), count, True, prepare)
    yield f"no copies, {count} lanes", loop
