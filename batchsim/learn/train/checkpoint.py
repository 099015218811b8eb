"""The checkpoint file: a policy, and all that its run needs to go on as if it had never stopped."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from batchsim.learn.policy.formats import FORMAT, damage_reported, read
from batchsim.learn.policy.policy import Policy, pack, unpack
from batchsim.learn.train.experiments.infos import InfoLog
from batchsim.learn.train.experiments.opponents import pack_opponent, unpack_opponent
from batchsim.learn.train.experiments.schedules import checked_changes
from batchsim.learn.train.learner import Algorithm
from batchsim.learn.train.settings import RunSettings, checked_seed
from batchsim.support import checks
from batchsim.support.files import PathLike, save_archive
from batchsim.support.keeping import has_contents, set_aside


@dataclass(frozen=True)
class Counters:
    seed: int
    total_steps: int
    steps: int
    adam_steps: int
    next_check: int  # The steps at which the next evaluation is due.
    seconds: float
    reached_target: float | None
    scores_are_stale: bool = False  # The env has changed since the latest evaluation.
    target: float | None = None
    started_from: str | None = None  # A digest of that policy.


class ScoredPolicy(NamedTuple):
    """The policy after so many `steps`, and its score, or NaN."""

    steps: int
    score: float
    policy: Policy


@dataclass(frozen=True)
class Checkpoint:
    """`snapshot` is the (meta, arrays) of a batchsim env, if that can be saved.

    `best` and `candidates` are what `Run.best_policy` chooses from. `first_parameters` has a digest
    of each parameter that the env had as it was given to the run. `changes` are a callback's,
    of the `settings`.
    """

    algorithm: Algorithm
    counters: Counters
    settings: RunSettings
    policy: Policy
    arrays: Mapping[str, np.ndarray]
    snapshot: tuple[dict[str, Any], dict[str, np.ndarray]] | None
    best: ScoredPolicy | None
    candidates: tuple[ScoredPolicy, ...]
    first_parameters: Mapping[str, str]
    infos: InfoLog
    changes: Mapping[str, float]
    source: PathLike = "the run to resume"

    def follows(self, path: PathLike) -> bool:
        """Whether `path` is a checkpoint of this run, as that is or as it once was."""
        if has_contents(path):
            with suppress(ValueError, KeyError, OSError):
                old = load_checkpoint(path, self.algorithm).arrays["history"]
                # A history includes timings, so only the same run's can match.
                return np.array_equal(old, self.arrays["history"][: len(old)], equal_nan=True)
        return False

    def save(self, path: PathLike) -> None:
        """It replaces only the run's own past. Any other file is set aside."""
        meta, arrays = pack(self.policy)
        env_meta, env_arrays = self.snapshot or (None, {})
        opponent, opponent_arrays = pack_opponent(self.settings.eval_opponent)
        meta["settings"] = vars(self.settings) | {"eval_opponent": opponent}
        meta["infos"], info_arrays = self.infos.pack()
        meta |= {"counters": asdict(self.counters), "changes": self.changes}
        meta |= {"algorithm": self.algorithm.name, "env": env_meta}
        meta["first_parameters"] = self.first_parameters
        arrays |= _grouped("run", self.arrays) | _grouped("env", env_arrays)
        arrays |= _grouped("opponent", opponent_arrays) | _grouped("infos", info_arrays)
        kept = {"best": self.best} if self.best else {}
        kept |= {f"candidate{place}": each for place, each in enumerate(self.candidates)}
        meta["kept"] = {name: each[:2] for name, each in kept.items()}
        meta["kept_wrappers"] = {}
        for name, each in kept.items():
            own, weights = pack(each.policy)
            meta["kept_wrappers"][name] = {key: own.get(key) for key in ("wrappers", "wrapping")}
            arrays |= _grouped(name, weights)

        def make_room() -> None:
            if not self.follows(path):
                set_aside([path])

        save_archive(path, "checkpoint", FORMAT, meta, arrays, make_room)


def load_checkpoint(path: PathLike, algorithm: Algorithm) -> Checkpoint:
    """The shapes of `arrays` depend on the env, so they are left for the run to check."""
    meta, arrays = read(path, "checkpoint")
    check_algorithm(path, meta.get("algorithm"), algorithm)
    with damage_reported(path, "checkpoint"):
        run, env = _under("run", arrays), _under("env", arrays)
        counters = Counters(**meta["counters"])
        stored = dict(meta["settings"])
        if "eval_opponent" in stored:
            opponent = _under("opponent", arrays)
            stored["eval_opponent"] = unpack_opponent(stored["eval_opponent"], opponent)
        settings = algorithm.settings_class(**stored)
        checked_seed(counters.seed)
        for name in ("total_steps", "steps", "adam_steps", "next_check"):
            checks.integer(name, getattr(counters, name), 0, 2**62)
        checks.real("seconds", counters.seconds, 0)
        if counters.target is not None:
            checks.real("target", counters.target)
        policy = unpack(meta, arrays)
        if (settings.hidden, settings.num_envs) != (policy.hidden, len(run["returns"])):
            raise ValueError("its settings do not fit its arrays")
        snapshot = None if meta["env"] is None else (dict(meta["env"]), env)
        kept = {}
        for name, (steps, score) in meta["kept"].items():
            own = meta | meta.get("kept_wrappers", {}).get(name, {})
            kept[name] = ScoredPolicy(int(steps), float(score), unpack(own, _under(name, arrays)))
        first = dict(meta.get("first_parameters", {}))
        best, candidates = kept.pop("best", None), tuple(kept.values())
        infos = InfoLog()
        if "infos" in meta:
            infos = InfoLog.unpack(meta["infos"], _under("infos", arrays), len(run["history"]))
        rest = (best, candidates, first, infos, checked_changes(settings, meta.get("changes", {})))
        return Checkpoint(algorithm, counters, settings, policy, run, snapshot, *rest, path)


def check_algorithm(source: PathLike, trained_by: object, wanted: Algorithm) -> None:
    if trained_by != wanted.name:
        raise ValueError(f"{source} is a checkpoint of {trained_by!r:.40}, not of {wanted.name}")


def _grouped(group: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {f"{group}.{name}": array for name, array in arrays.items()}


def _under(group: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The arrays named "<group>.<name>", by that name."""
    split = ((key.partition("."), array) for key, array in arrays.items())
    return {name: array for (first, _, name), array in split if first == group}
