"""Between real generators and their stand-ins, whose state is an array of words.

A generator is *unseeded* if its seed came from a lane's entropy. Both forms remember that.
"""

import json
import random
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.random import seeding
from batchsim.compiler.lib.random.numpy_streams import NumPyGenerator
from batchsim.compiler.lib.random.seeding import POOL, Seeds
from batchsim.compiler.lib.random.twister.legacy import LegacyGenerator
from batchsim.compiler.lib.random.twister.standard import PythonGenerator
from batchsim.compiler.lib.random.twister.state import (
    HAS_SPARE,
    IS_UNSEEDED,
    KEY,
    POSITION,
    spare,
)
from batchsim.compiler.lib.registry import converts

UNSEEDED = "_batchsim_is_unseeded"
"""The attribute with which a `random.Random` remembers it."""
_TWISTER = struct.Struct(f"={HAS_SPARE}IIdI")
_AFTER_KEY = struct.Struct("=IIdI")
_NO_KEY = [0] * KEY
_PHILOX_BUFFER = 4


class DrawnSeed(int):
    """A seed from a lane's entropy. NumPy's generators keep their seed, and so show its class."""


class _RemadeSeeds(ISpawnableSeedSequence):
    """The seeds of a generator whose state is set once it has been made."""

    def __init__(self, is_unseeded: bool, lineage: Any = None) -> None:
        self.entropy, self.lineage = DrawnSeed() if is_unseeded else None, lineage
        self.is_skipped = True
        """Whether its next words are about to be replaced, and so need not be worked out."""

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        if not self.is_skipped:
            return seeding.generated(self.lineage, n_words, dtype)
        self.is_skipped = False
        return _NO_KEY if n_words == KEY else np.zeros(n_words, dtype)

    def spawn(self, n_children: int) -> Any:
        lineages = [seeding.next_child(self.lineage) for _ in range(n_children)]
        children = [_RemadeSeeds(self.entropy is not None, lineage) for lineage in lineages]
        for child in children:
            child.is_skipped = False
        return children


def bit_generator_of(generator: Any) -> Any:
    return generator._bit_generator


def is_unseeded(generator: object) -> bool:
    if isinstance(generator, random.Random):
        return getattr(generator, UNSEEDED, False)
    seeds = bit_generator_of(generator).seed_seq
    return isinstance(getattr(seeds, "entropy", None), DrawnSeed)


def _of_generator(generator: np.random.Generator) -> dict[str, Any]:
    state = generator.bit_generator.state
    high, low = divmod(state["state"]["state"], 2**64)
    step_high, step_low = divmod(state["state"]["inc"], 2**64)
    kept = state["uinteger"] | 2**32 if state["has_uint32"] else 0
    words = np.array([low, high, step_low, step_high, kept], np.uint64)
    seeds = generator.bit_generator.seed_seq
    lineage = seeds.lineage.copy() if isinstance(seeds, _RemadeSeeds) else seeding.lineage_of(seeds)
    return {"words": words, "lineage": lineage, "is_unseeded": is_unseeded(generator)}


def pcg_state(state: int, step: int, kept: int = 0) -> Any:
    """What `PCG64.state` takes."""
    return {
        "bit_generator": "PCG64",
        "state": {"state": state, "inc": step},
        "has_uint32": kept >> 32,
        "uinteger": kept % 2**32,
    }


def _generator(attributes: dict[str, Any]) -> np.random.Generator:
    low, high, step_low, step_high, kept = attributes["words"].tolist()
    seeds = _RemadeSeeds(attributes["is_unseeded"], attributes["lineage"].copy())
    bits = np.random.PCG64(seeds)  # type: ignore[arg-type]
    bits.state = pcg_state(high << 64 | low, step_high << 64 | step_low, kept)
    return np.random.Generator(bits)


def _of_random_state(generator: np.random.RandomState) -> dict[str, Any]:
    _, key, position, has_spare, kept = generator.get_state()
    rest = _AFTER_KEY.pack(position, has_spare, kept, is_unseeded(generator))
    return {"words": np.concatenate([key, np.frombuffer(rest, np.uint32)])}


def blank_random_state(is_unseeded: bool = False) -> np.random.RandomState:
    """One whose state must still be set."""
    return np.random.RandomState(np.random.MT19937(_RemadeSeeds(is_unseeded)))  # type: ignore[arg-type]


def _random_state(attributes: dict[str, Any]) -> np.random.RandomState:
    words = attributes["words"]
    _require_positions({"pos": int(words[POSITION])})
    generator = blank_random_state(bool(words[IS_UNSEEDED]))
    key = words[:KEY].tolist()  # NumPy reads a list far quicker than an array.
    generator.set_state(("MT19937", key, int(words[POSITION]), int(words[HAS_SPARE]), spare(words)))
    return generator


def _of_random(generator: random.Random) -> dict[str, Any]:
    _, key_and_position, kept = generator.getstate()
    rest = kept is not None, kept or 0.0, is_unseeded(generator)
    return {"words": np.frombuffer(bytearray(_TWISTER.pack(*key_and_position, *rest)), np.uint32)}


def _random(attributes: dict[str, Any]) -> random.Random:
    words, generator = attributes["words"], random.Random.__new__(random.Random)
    kept = spare(words) if words[HAS_SPARE] else None
    generator.setstate((generator.VERSION, tuple(words[:HAS_SPARE].tolist()), kept))
    setattr(generator, UNSEEDED, bool(words[IS_UNSEEDED]))
    return generator


def _of_seed_sequence(seeds: np.random.SeedSequence) -> dict[str, Any]:
    if seeds.pool_size != POOL:
        raise Unsupported(f"a compiled SeedSequence has a pool_size of {POOL}")
    entropy: Any = seeds.entropy
    return {
        "entropy": int(entropy) if isinstance(entropy, int) else entropy,
        "spawn_key": seeds.spawn_key,
        "n_children_spawned": seeds.n_children_spawned,
        "is_unseeded": isinstance(entropy, DrawnSeed),
    }


def _seed_sequence(attributes: dict[str, Any]) -> np.random.SeedSequence:
    entropy, options = attributes["entropy"], ("spawn_key", "n_children_spawned")
    entropy = DrawnSeed(entropy) if attributes["is_unseeded"] else entropy
    return np.random.SeedSequence(entropy, **{name: attributes[name] for name in options})


def _require_positions(state: dict[str, Any]) -> None:
    """NumPy would read outside its buffers, if a damaged file told it to."""
    for name, size in (("pos", KEY), ("buffer_pos", _PHILOX_BUFFER)):
        if not 0 <= state.get(name, 0) <= size:
            raise ValueError(f"no generator has {name}={state[name]}")


def _described(generator: Any) -> bytes:
    """As JSON, with any kind of bit generator."""
    bits, is_legacy = bit_generator_of(generator), isinstance(generator, np.random.RandomState)
    state = generator.get_state(legacy=False) if is_legacy else bits.state
    seeds: object = bits.seed_seq.state if isinstance(bits.seed_seq, np.random.SeedSequence) else {}
    parts = type(bits).__name__, state, seeds, is_unseeded(generator)
    return json.dumps(parts, default=lambda array: array.tolist()).encode()


def _as_described(real: type, text: bytes) -> object:
    name, state, seeds, is_drawn = json.loads(text)
    _require_positions(state | state["state"] if isinstance(state["state"], dict) else state)
    if is_drawn:
        seeds["entropy"] = DrawnSeed(seeds.get("entropy", 0))
    for kind in (kinds := np.random.BitGenerator.__subclasses__()):
        kinds += kind.__subclasses__()
    bits = {kind.__name__: kind for kind in kinds}[name](np.random.SeedSequence(**seeds))
    generator = real(bits)
    if isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        bits.state = state
    return generator


def _converts_over(
    bits: type,
    real: type,
    stand_in: type,
    attributes_of: Callable[[Any], dict[str, Any]],
    remade: Callable[[dict[str, Any]], Any],
) -> None:
    """One with another kind of `bits` is kept whole, for Python. Compiled code refuses it."""

    def of_any(generator: object) -> dict[str, Any]:
        is_known = type(bit_generator_of(generator)) is bits
        return attributes_of(generator) if is_known else {"described": _described(generator)}

    def any_remade(attributes: dict[str, Any]) -> object:
        is_known = "words" in attributes
        return remade(attributes) if is_known else _as_described(real, attributes["described"])

    converts(real, stand_in, of_any, any_remade)


converts(np.random.SeedSequence, Seeds, _of_seed_sequence, _seed_sequence)
_converts_over(np.random.PCG64, np.random.Generator, NumPyGenerator, _of_generator, _generator)
_converts_over(
    np.random.MT19937, np.random.RandomState, LegacyGenerator, _of_random_state, _random_state
)
converts(random.Random, PythonGenerator, _of_random, _random)
