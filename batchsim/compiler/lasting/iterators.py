"""Reading an iterator that compiled code has made and kept, as a real one.

None is written this way. A real one has a stand-in, which is another option of the variable's type.
"""

from collections.abc import Iterator
from types import GeneratorType
from typing import Any, NoReturn

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.frontend import generators
from batchsim.compiler.lasting.codec import (
    WORD,
    Codec,
    Coder,
    Misfit,
    Reader,
    SlotCoder,
    coder_of,
    in_turn,
)
from batchsim.compiler.lib.python.standard import kept_iterators, real_generators
from batchsim.compiler.values.choices import ChoiceType
from batchsim.compiler.values.composites import Closure
from batchsim.compiler.values.refs import RefType
from batchsim.compiler.values.sequences import AtIndex, Progress, Range
from batchsim.compiler.values.types import AbstractType, GroupType, Known

_NOT_KEPT = "an iterator other than a plain generator, or one over a sequence: make it a list"
_of_other_refs = coder_of.dispatch(RefType)


def _never_written(*args: object) -> NoReturn:
    raise Misfit


@coder_of.register
def _iterator(kind: RefType, codec: Codec) -> Coder:
    if kind.kind is not GeneratorType:
        return _of_other_refs(kind, codec)
    within: Any = _WithinIterator(codec)
    if not kind.box:
        return Coder(_never_written, within.coder(kind.content).read)
    if (group := codec.schema.boxes.leader(kind.box)) not in codec.boxes:
        codec.boxes[group] = later = list[SlotCoder]()  # Its type may refer to itself.
        try:
            later.append(SlotCoder(codec.schema.content_of(group) or Known(None, {}), within))
        except Unsupported:
            del codec.boxes[group]
            raise

    def read(words: Iterator[bytes], reader: Reader) -> object:
        (address,) = WORD.unpack(next(words))
        if address not in reader.made:
            (reader.made[address],) = codec.boxes[group][0].read(address, 1, reader)
        return reader.made[address]

    return Coder(_never_written, read)


class _WithinIterator:
    """Takes the codec's place, for the parts of an iterator's `Progress`."""

    def __init__(self, codec: Codec) -> None:
        self._codec = codec

    def coder(self, kind: AbstractType) -> Coder:
        own: Any = self
        if isinstance(kind, ChoiceType):
            return coder_of(kind, own)
        key: Any = kind.key if isinstance(kind, GroupType) else (object,)
        if key[0] not in (tuple, dict, Closure, Range) and not issubclass(key[0], Progress):
            return self._codec.coder(kind)
        assert isinstance(kind, GroupType)
        _require_kept(kind.assemble([None] * len(kind.parts)))
        parts = in_turn(kind.parts, own)

        def read(words: Iterator[bytes], reader: Reader) -> object:
            return _real(kind.assemble(parts.read(words, reader)))

        return Coder(_never_written, read)


def _require_kept(model: object) -> None:
    if isinstance(model, Closure) and not real_generators.can_be_kept(model.outer, model.code):
        raise Unsupported("a generator with a closure")
    is_known = isinstance(model, AtIndex) or generators.is_of_generator(model)
    if isinstance(model, Progress) and model.parts() and not is_known:
        raise Unsupported(_NOT_KEPT)
    if generators.is_of_generator(model) and not generators.is_users(model):
        raise Unsupported(_NOT_KEPT)


def _real(value: Any) -> object:
    """Its parts are real already."""
    if isinstance(value, Range):
        return range(value.start, value.stop, value.step)
    if isinstance(value, Closure):
        return value.outer
    if isinstance(value, AtIndex):
        return kept_iterators.iterator_at(value.sequence, value.index)
    if generators.is_of_generator(value):
        return real_generators.generator_at(generators.suspension_of(value))
    return iter(()) if isinstance(value, Progress) else value
