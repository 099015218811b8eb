"""The built-in policy: a network, and a record of what it was trained on."""

import functools
import json
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from batchsim.engine.env import BatchEnv
from batchsim.engine.notes import PolicyNotes
from batchsim.learn.nn.spaces import Spaces
from batchsim.learn.policy import formats
from batchsim.learn.policy.network import PolicyNetwork, pack_network, unpack_network
from batchsim.learn.policy.onnx_export import save_onnx
from batchsim.learn.policy.origin import Origin
from batchsim.learn.policy.player import Noise, Player
from batchsim.learn.policy.wrappers import Wrapping, check_names, names_in
from batchsim.support import checks
from batchsim.support.extras import require
from batchsim.support.files import PathLike, save_archive
from batchsim.support.keeping import set_aside_other_kind
from batchsim.tasks.notes import NOTE_DEFAULTS

IGNORABLE = ("masks", "wrappers", "signature")


def signature_of(env: Any) -> dict[str, Any] | None:
    """That of one of batchsim's envs, as a file would hold it. Other envs have none."""
    inner = getattr(env, "unwrapped", env)
    return json.loads(json.dumps(inner.signature)) if isinstance(inner, BatchEnv) else None


def notes_of(env: Any) -> PolicyNotes:
    """What the env's task wants stored with a policy. Other libraries' envs want nothing."""
    inner = getattr(env, "unwrapped", env)
    return inner.task.policy_notes() if isinstance(inner, BatchEnv) else PolicyNotes()


@dataclass(frozen=True, eq=False, repr=False)
class Policy(PolicyNetwork):
    """Maps raw observations to greedy actions. `train_ppo` and `load_policy` make one.

    `signature` describes the batchsim env that it was trained on, and is None for any other.
    `options` are those that `train_ppo` was given for `make`, as far as they are JSON values.
    `masked` says whether it was trained with action masks. `wrappers` names those that
    changed its observations or actions in training. `notes` are the JSON values that its task, or
    `batchsim train`, had stored with it. Each is also an attribute, where a list is a tuple.
    """

    signature: dict[str, Any] | None = None
    options: dict[str, Any] = field(default_factory=dict)
    masked: bool = False
    wrappers: tuple[str, ...] = ()
    notes: dict[str, Any] = field(default_factory=dict)
    wrapping: Wrapping | None = None
    """Internal. More about the `wrappers`. Without it, an env needs only their names."""
    origin: Origin | None = None
    """Internal. With the `options`, it makes the env of training again."""

    def __repr__(self) -> str:
        return f"Policy(network={self.network!r}, hidden={self.hidden}, {self.spaces})"

    if not TYPE_CHECKING:  # Or a type checker would accept any misspelt attribute.

        def __getattr__(self, name: str) -> Any:
            notes = NOTE_DEFAULTS | vars(self).get("notes", {})
            if name not in notes or name.startswith("_"):
                raise AttributeError(f"a Policy has no attribute {name!r}", name=name, obj=self)
            value = deepcopy(notes[name])
            return tuple(value) if isinstance(value, list) else value

    def __call__(self, observations: Any, action_mask: ArrayLike | None = None) -> Any:
        """Actions for a batch of observations, (B, …) or (B, A, …), or the action for a single one.

        `action_mask` has a boolean for each choice, and only those that are true can be chosen.
        A policy that was trained with masks needs it. A recurrent one needs `predict`.
        """
        if self.state_size:
            raise TypeError(
                "this policy has a memory, and a call without it would forget each step. Write "
                "actions, state = policy.predict(observations, state, first), starting with None"
            )
        return Player(self)(observations, action_mask)[0]

    def predict(
        self,
        observations: Any,
        state: ArrayLike | None = None,
        first: ArrayLike | None = None,
        action_mask: ArrayLike | None = None,
    ) -> tuple[Any, np.ndarray | None]:
        """Greedy actions, and the state for the next call. That is None without a memory.

        `state` is the last call's, with `state_size` numbers for each observation; None starts
        afresh. So do the lanes where `first` is true, whose observation starts an episode.
        """
        return Player(self).predict(observations, state, first, action_mask)

    def exploring(self, seed: int, first_lane: int = 0, step: int = 0) -> Player:
        """A policy for `collect` that draws its actions, as in training.

        A lane's noise depends only on `seed`, `first_lane` plus its index, and a count of calls
        that starts at `step`. So shards of a batch draw what the whole batch would.
        """
        key = np.random.SeedSequence(checks.integer("seed", seed, 0)).generate_state(1, np.uint64)
        first_lane = checks.integer("first_lane", first_lane, 0, 2**62)
        noise = Noise(True, key[0], first_lane)
        return Player(self, noise, checks.integer("step", step, 0, 2**62))

    def check_env(self, env: Any) -> None:
        """Refuse an env whose signature, wrappers or spaces differ from those trained on."""
        signature = signature_of(env)
        if self.signature is not None and signature is not None:
            for name in {**self.signature, **signature}:
                trained, found = self.signature.get(name), signature.get(name)
                if trained != found:
                    raise ValueError(
                        f"this policy was trained with {name}={trained!r}, "
                        f"and the env has {name}={found!r}"
                    )
        if self.wrapping is not None:
            self.wrapping.check(env)
        elif self.wrappers:
            check_names(self.wrappers, names_in(env), "this env")
        if not self.spaces.matches(spaces := Spaces.of(env)):
            raise ValueError(f"this policy was trained on {self.spaces}; the env has {spaces}")

    def ignoring(self, *what: str) -> "Policy":
        """This policy, free to run and to be exported on other inputs than it learnt from.

        Name any of "masks", which it then does not need, "wrappers" and "signature".
        """
        if not what:
            raise TypeError(f"name what to ignore: any of {', '.join(IGNORABLE)}")
        cleared: dict[str, dict[str, Any]] = {
            "masks": {"masked": False},
            "wrappers": {"wrappers": (), "wrapping": None},
            "signature": {"signature": None},
        }
        chosen = [cleared[checks.choice("check", each, IGNORABLE)] for each in what]
        return replace(self, **{name: value for each in chosen for name, value in each.items()})

    def restore_statistics(self, env: Any) -> None:
        """Give wrappers of `env`, such as NormalizeObservation, the statistics of training."""
        if self.wrapping is None or not any(self.wrapping.statistics):
            raise ValueError("this policy holds no statistics of wrappers")
        self.wrapping.restore_statistics(env)

    def save(self, path: PathLike) -> None:
        """Write a file for `load_policy`. An existing one is replaced whole, or not at all.

        A name that ends in .onnx gets `to_onnx`'s model, and that of any other format is refused.
        """
        if Path(path).suffix.lower() == ".onnx":
            return self.to_onnx(path)
        make_room = functools.partial(set_aside_other_kind, path, "policy")
        save_archive(path, "policy", formats.FORMAT, *pack(self), make_room)

    def to_torch(self, probabilities: bool = False) -> Any:
        """A `torch.nn.Module` that acts as this policy does, on tensors.

        A recurrent policy's is called as `predict` is. With `probabilities`, those of all the
        discrete choices, (B, n), come last in a tuple.
        """
        check_names(self.wrappers, (), "the module")
        require("torch", "torch", "to_torch")
        from batchsim.learn.policy.torch_export import RecurrentTorchPolicy, TorchPolicy

        return (RecurrentTorchPolicy if self.state_size else TorchPolicy)(self, probabilities)

    def to_onnx(self, path: PathLike, probabilities: bool = False) -> None:
        """Write this policy as an ONNX model, with its normalisation, masks and clipping inside.

        Its input is "observations", (B, …), or one for each key of a Dict, and "action_mask",
        bool (B, n), if it was trained with masks. Its output is "actions", (B, …). The parts of a
        Tuple or a nested space are named by their paths, as in "arm.0" and "actions.1.grip".
        A recurrent policy also takes "state", which starts as zeros, and gives "next_state".
        With `probabilities`, the output of that name has those of all discrete choices, (B, n).
        """
        check_names(self.wrappers, (), "the model")
        save_onnx(path, self, probabilities, {"signature": json.dumps(self.signature)})


def load_policy(path: PathLike) -> Policy:
    """Read a policy's file, or the policy in a checkpoint. A damaged file is a ValueError."""
    try:
        meta, arrays = formats.read(path, "policy")
    except ValueError as refusal:
        try:
            meta, arrays = formats.read(path, "checkpoint")
        except ValueError:
            raise refusal from refusal.__cause__
    with formats.damage_reported(path, "policy"):
        return unpack(meta, arrays)


def pack(policy: Policy) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The metadata and arrays of a policy's file."""
    meta, arrays = pack_network(policy)
    names = ("signature", "options", "masked", "wrappers", "notes")
    meta |= {name: getattr(policy, name) for name in names}
    if policy.origin is not None:
        meta["origin"] = policy.origin._asdict()
    if policy.wrapping is not None:
        meta["wrapping"], statistics = policy.wrapping.pack()
        arrays |= statistics
    return meta, arrays


def unpack(meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Policy:
    """The reverse of `pack`."""
    if not isinstance(meta["signature"], dict | None):
        raise TypeError("its signature is not a mapping")
    wrappers, wrapping = tuple(map(str, meta["wrappers"])), meta.get("wrapping")
    return Policy(
        *unpack_network(meta, arrays),
        signature=meta["signature"],
        options=dict(meta["options"]),
        masked=checks.flag("masked", meta["masked"]),
        wrappers=wrappers,
        notes=dict(meta["notes"]),
        wrapping=None if wrapping is None else Wrapping.unpack(wrappers, wrapping, arrays),
        origin=Origin.unpack(meta["origin"]) if "origin" in meta else None,
    )
