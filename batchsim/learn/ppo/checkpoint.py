"""The checkpoint file: a policy, and all that its run needs to go on as if it had never stopped."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from batchsim.learn.nn.policy import FORMAT, Policy, pack, unpack
from batchsim.learn.nn.stored import damage_reported
from batchsim.learn.ppo.settings import Settings, checked_seed
from batchsim.support import checks
from batchsim.support.files import PathLike, load_archive, save_archive


@dataclass(frozen=True)
class Counters:
    seed: int
    total_steps: int
    steps: int
    adam_steps: int
    next_check: int
    seconds: float
    reached_target: float | None


@dataclass(frozen=True)
class Checkpoint:
    """`snapshot` is the (meta, arrays) of a batchsim env; other envs cannot be saved.

    `gap` is the bars that `batchsim train` leaves between training and its test.
    """

    counters: Counters
    settings: Settings
    policy: Policy
    arrays: Mapping[str, np.ndarray]
    snapshot: tuple[dict[str, Any], dict[str, np.ndarray]] | None
    gap: int
    source: PathLike = "the run to resume"

    def save(self, path: PathLike) -> None:
        meta, arrays = pack(self.policy)
        env_meta, env_arrays = self.snapshot or (None, {})
        meta |= {"counters": asdict(self.counters), "settings": asdict(self.settings)}
        arrays |= {f"run.{name}": array for name, array in self.arrays.items()}
        arrays |= {f"env.{name}": array for name, array in env_arrays.items()}
        save_archive(path, "checkpoint", FORMAT, {**meta, "env": env_meta, "gap": self.gap}, arrays)


def load_checkpoint(path: PathLike) -> Checkpoint:
    """The shapes of `arrays` depend on the env, so they are left for the run to check."""
    _, meta, arrays = load_archive(path, "checkpoint", FORMAT)
    with damage_reported(path, "checkpoint"):
        run, env = (
            {key[4:]: array for key, array in arrays.items() if key.startswith(prefix)}
            for prefix in ("run.", "env.")
        )
        counters, settings = Counters(**meta["counters"]), Settings(**meta["settings"])
        checked_seed(counters.seed)
        for name in ("total_steps", "steps", "adam_steps", "next_check"):
            checks.integer(name, getattr(counters, name), 0, 2**62)
        checks.real("seconds", counters.seconds, 0)
        policy = unpack(meta, arrays)
        if (settings.hidden, settings.num_envs) != (policy.hidden, len(run["returns"])):
            raise ValueError("its settings do not fit its arrays")
        snapshot = None if meta["env"] is None else (dict(meta["env"]), env)
        gap = checks.integer("gap", meta.get("gap", 0), 0)
        return Checkpoint(counters, settings, policy, run, snapshot, gap, path)
