"""What an env takes from the process that it runs in: global generators, and entropy.

Each lane has its own. Compiled code finds them in the options of its trace. While an env runs in
Python, they are put in place of the real ones.
"""

import functools
import itertools
import random
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np
from gymnasium.utils import seeding

from batchsim.compiler.lib.random import conversions
from batchsim.compiler.lib.random.conversions import UNSEEDED, DrawnSeed

GLOBAL_NUMPY = np.random.mtrand._rand
GLOBAL_PYTHON = random.seed.__self__  # type: ignore[attr-defined]
_set_bits = np.random.mtrand.set_bit_generator
_UNOWNED = np.random.MT19937(0)
_ENTROPY_STEP = 0x5851F42D4C957F2D14057B7EF767814F  # Any odd number would do.
_lock = threading.RLock()  # The real generators serve one lane at a time.
_sources: list["Process"] = []
"""Those whose entropy is in force, innermost last."""
_lenders: list["Process | None"] = []
"""For each `real_states_kept` that is under way: whose states the real generators now hold."""


class Process:
    """One lane's `np.random`, `random` and entropy."""

    def __init__(self, seed: int = 0) -> None:
        self.numpy = conversions.blank_random_state()
        self.python = random.Random.__new__(random.Random)
        self.entropy = np.random.default_rng(0)
        self.seed(seed)

    def seed(self, seed: int) -> None:
        """As `np.random.seed(seed); random.seed(seed)`, for a seed of any size."""
        self.numpy.seed(seed if seed < 2**32 else _words_of(seed))
        _seed(self.python, seed)
        self.entropy.bit_generator.state = conversions.pcg_state(seed % 2**128, _ENTROPY_STEP)

    def drawn_seed(self) -> int:
        """For a generator that was given none. Compiled code calls this too."""
        return int(self.entropy.integers(2**63))

    def reseed(self, generators: Iterable[object]) -> None:
        """Give each a new seed from `entropy`, in place. Its own three are left to `seed`."""
        for generator in generators:
            if any(generator is own for own in (self.numpy, self.python, self.entropy)):
                continue
            if isinstance(generator, random.Random):
                _system_seed(generator, self.drawn_seed())
                continue
            bits = conversions.bit_generator_of(generator)
            if type(bits) is np.random.MT19937:  # Its own seeding takes ten times as long.
                key = self.entropy.integers(2**32, size=conversions.KEY).tolist()
                state = {"bit_generator": "MT19937", "state": {"key": key, "pos": conversions.KEY}}
            else:
                state = type(bits)(self.drawn_seed()).state
            if isinstance(generator, np.random.RandomState):
                generator.set_state(state)  # This also drops a spare normal variable.
            else:
                bits.state = state

    @contextmanager
    def entropy_in_force(self) -> Iterator[None]:
        """Generators that are given no seed take one from `entropy`."""
        with _lock, _entropy_replaced():
            _sources.append(self)
            try:
                yield
            finally:
                _sources.pop()

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """As `entropy_in_force`, and `np.random` and `random` draw from this lane's generators.

        In a loop over lanes it is quicker inside one `real_states_kept()`.
        """
        with self.entropy_in_force():
            if not _lenders or _lenders[-1] is not None:
                with real_states_kept(), self._lent():
                    yield
            else:
                with self._lent():
                    yield

    @contextmanager
    def _lent(self) -> Iterator[None]:
        _hand_over(self.numpy)
        _copy_state(self.python, GLOBAL_PYTHON)
        _lenders[-1] = self
        try:
            yield
        finally:
            _lenders[-1] = None
            _copy_spare(GLOBAL_NUMPY, self.numpy)
            _set_bits(_UNOWNED)
            _copy_state(GLOBAL_PYTHON, self.python)


@contextmanager
def real_states_kept() -> Iterator[None]:
    """Afterwards `np.random` and `random` are as they were. Within, `in_force` leaves them used."""
    with _lock, _entropy_replaced():
        numpys, pythons = (
            np.random.RandomState(conversions.bit_generator_of(GLOBAL_NUMPY)),
            random.getstate(),
        )
        _copy_spare(GLOBAL_NUMPY, numpys)
        _set_bits(_UNOWNED)
        _lenders.append(None)
        try:
            yield
        finally:
            _lenders.pop()
            _hand_over(numpys)
            random.setstate(pythons)


def _copy_state(source: random.Random, target: random.Random) -> None:
    target.setstate(source.getstate())
    setattr(target, UNSEEDED, conversions.is_unseeded(source))


def _hand_over(generator: np.random.RandomState) -> None:
    """Have `np.random` draw from its bits."""
    _set_bits(conversions.bit_generator_of(generator))
    _copy_spare(generator, GLOBAL_NUMPY)


def _copy_spare(source: Any, target: Any) -> None:
    """The normal variable that a RandomState keeps for its next call.

    Only its whole state has that. Its bits are set aside meanwhile, since they are slow to copy.
    """
    kept = source._bit_generator, target._bit_generator
    source._bit_generator = target._bit_generator = SimpleNamespace(
        state={"bit_generator": "", "state": {}}
    )
    try:
        target.set_state(source.get_state(legacy=False))
    finally:
        source._bit_generator, target._bit_generator = kept


def _words_of(seed: int) -> list[int]:
    return [seed >> shift & 0xFFFFFFFF for shift in range(0, seed.bit_length(), 32)]


# Neither library has a hook for its entropy, so these take the place of the functions that ask the
# system for it. Another thread, or a module that imports one by name, gets the usual behaviour.

_system_bits = np.random.bit_generator.randbits  # type: ignore[attr-defined]
_system_seed, _system_np_random = random.Random.seed, seeding.np_random
_replacers: list[int] = []
"""The thread that holds the lock, once for each `_entropy_replaced` that is under way."""


def _source(depth: int) -> Process | None:
    """`depth` counts the calls back to whatever is making the generator.

    A copy is seeded and then overwritten. It takes no entropy, as in compiled code.
    """
    if _replacers[:1] != [threading.get_ident()] or not _sources:
        return None
    frames = traceback.walk_stack(sys._getframe(depth + 1))
    modules = (str(frame.f_globals.get("__name__")) for frame, _ in frames)
    callers = list(itertools.takewhile(lambda name: not name.startswith("batchsim."), modules))
    if callers[:1] in (["copy"], ["numpy.random._pickle"]):
        return None
    is_import = any(name.endswith("._bootstrap") for name in callers)
    return _for_imports() if is_import else _sources[-1]


@functools.cache
def _for_imports() -> Process:
    """Only the first env that is built imports its modules, and that must not set it apart."""
    return Process()


def _bits(count: int) -> int:
    source = _source(1)
    return DrawnSeed(source.drawn_seed()) if source else _system_bits(count)


def _seed(self: random.Random, a: Any = None, version: int = 2) -> None:
    source = _source(2) if a is None else None
    _system_seed(self, source.drawn_seed() if source else a, version)
    setattr(self, UNSEEDED, source is not None)


def _np_random(seed: int | None = None) -> tuple[np.random.Generator, int]:
    generator, used = _system_np_random(seed)
    return generator, int(used)  # An env keeps this, and it must be an ordinary number.


# Compiling may take place while the replacements are in force, and must know both forms.
NP_RANDOMS, SEEDS = (_system_np_random, _np_random), (_system_seed, _seed)
_REPLACEMENTS = (
    (np.random.bit_generator, "randbits", _bits),
    (random.Random, "seed", _seed),
    (random, "seed", _seed.__get__(GLOBAL_PYTHON)),
    (seeding, "np_random", _np_random),
)


@contextmanager
def _entropy_replaced() -> Iterator[None]:
    replaced = [] if _replacers else [(*entry, getattr(*entry[:2])) for entry in _REPLACEMENTS]
    for owner, name, replacement, _ in replaced:
        setattr(owner, name, replacement)
    _replacers.append(threading.get_ident())
    try:
        yield
    finally:
        _replacers.pop()
        for owner, name, _, original in replaced:
            setattr(owner, name, original)
