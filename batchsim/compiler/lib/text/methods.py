"""The methods of `str`, and the built-in functions that take a string apart.

Python itself runs a method if its string and arguments are each one of a few. Otherwise the
overloads here do, but only for the first 256 characters where case or kind of character matters.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from batchsim.compiler.context import trace
from batchsim.compiler.errors import RuleError, Unsupported
from batchsim.compiler.lib import folding
from batchsim.compiler.lib.python.iterators import integer
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.lib.text import comparing, fields, formatting, strings
from batchsim.compiler.lib.text.strings import Built, Character, is_text, span_of, staged
from batchsim.compiler.values import control, sequences
from batchsim.compiler.values.arithmetic import equal
from batchsim.compiler.values.base import Varies, type_of
from batchsim.compiler.values.choices import Choice, options_of
from batchsim.compiler.values.composites import Text
from batchsim.compiler.values.numbers import Size, as_index
from batchsim.compiler.values.refs import Cell
from batchsim.compiler.values.tables.families import OneOf

_LATIN = tuple(map(chr, range(256)))
_BEYOND_LATIN = "compiled code knows the case and kind only of the first 256 characters"
_LONGEST_JOINED = 32  # Pieces. More are joined by a loop.
_OF_EVERY_CHARACTER = ("isalnum", "isalpha", "isdecimal", "isdigit", "isnumeric", "isspace")
METHODS = {name for name in vars(str) if name[0] != "_"} - {"maketrans"}


def _call_method(name: str, text: Any, /, *args: Any, **keywords: Any) -> object:
    now = trace()
    if not is_text(text):
        if isinstance(text, Choice):
            return control.for_options(text, lambda x: _call_method(name, x, *args, **keywords))
        raise TypeError(f"str.{name} needs a string, not {type_of(text).__name__}")
    if name == "join":
        return _join(text, *args, **keywords)
    if name == "format" and not strings.is_varying(text):
        return control.resolved(lambda x: formatting.with_fields(x, *args, **keywords), text)
    if isinstance(text, Character) and name.startswith(("is", "upper", "lower", "swapcase")):
        text = latin(text)
    if all(_is_one_of_few(x) for x in (text, *args)) and folding.is_plain(keywords):
        return control.resolved(
            lambda *xs: folding.fold(getattr(str, name), *xs, **keywords), text, *args
        )
    if name in _OF_EVERY_CHARACTER:
        return now.call(_is_every, settled(text), getattr(str, name))
    if name in vars(StringMethods):
        return now.call(getattr(StringMethods, name), *map(settled, (text, *args)), **keywords)
    try:
        return folding.fold_on_copies(getattr(str, name), (text, *args), keywords)
    except Varies:
        raise Unsupported(
            f"compiled code can use str.{name} only if the string is one of a few"
        ) from None


for _name in METHODS:
    intrinsic(getattr(str, _name), resolves=False)(functools.partial(_call_method, _name))


def _is_one_of_few(value: object) -> bool:
    return isinstance(value, OneOf) or all(map(folding.is_plain, options_of(value)))


def latin(character: Character) -> OneOf:
    trace().insist(character.code < len(_LATIN), RuleError, _BEYOND_LATIN)
    return OneOf(character.code, _LATIN)


@intrinsic(resolves=False)
def settled(value: Any) -> Any:
    """A string is built just once, before an overload looks at it many times."""
    is_mixed = isinstance(value, Choice) and not isinstance(value, OneOf) and is_text(value)
    return strings.built(value) if is_mixed or isinstance(value, Text) else value


@intrinsic(resolves=False)
def _size(text: Any) -> Any:
    return 1 if isinstance(text, Character) else span_of(text).size


@intrinsic(resolves=False)
def _at(text: Any, index: Size) -> Any:
    return text if isinstance(text, Character) else Character(span_of(text).code_at(index))


@intrinsic(resolves=False)
def _between(text: Any, start: Size, stop: Size) -> Any:
    return strings.copied(span_of(text).part(start, stop - start))


_position: Callable[..., Any] = intrinsic(resolves=False)(comparing.position)


def _join(separator: object, iterable: object, /) -> object:
    if isinstance(iterable, Choice):
        return control.for_options(iterable, lambda option: _join(separator, option))
    items = iterable if isinstance(iterable, tuple) else sequences.collected(iterable)
    listed = sequences.listed_items(items)
    if listed is not None and (len(listed) <= _LONGEST_JOINED or folding.is_plain(listed)):
        pieces = [piece for item in listed for piece in (separator, _checked(item))]
        return formatting.joined(pieces[1:])
    now, legible = trace(), [strings.is_legible(separator)]
    gap, size = fields.writing(separator, "", ""), Cell.holding(0)

    def measure(item: object) -> None:
        legible.append(strings.is_legible(item := _checked(item)))
        now.heap[size] = now.heap[size] + gap.most + fields.writing(item, "", "").most

    def write(item: object) -> None:
        end = now.heap[size] + fields.writing(_checked(item), "", "").write(
            out + staged(now.heap[size])
        )
        now.heap[size] = end + gap.write(out + staged(end))

    sequences.counted(
        lambda: sequences.length(items), lambda n: measure(sequences.item_at(items, n))
    )
    out, now.heap[size] = strings.room_for(now.heap[size]), 0
    sequences.counted(lambda: sequences.length(items), lambda n: write(sequences.item_at(items, n)))
    return Built(out.node, trace().call(max, now.heap.pop(size) - gap.most, 0), all(legible))


def _checked(item: object) -> object:
    if is_text(item):
        return item
    if isinstance(item, Choice):
        return control.for_options(item, _checked)
    raise TypeError(f"join needs strings, not {type_of(item).__name__}")


def _bounds(text: str, start: int | None, end: int | None) -> tuple[int, int]:
    """As `find` reads them: `start` may lie past the end."""
    size = _size(text)
    first, last = 0 if start is None else integer(start), size if end is None else integer(end)
    return max(first + size, 0) if first < 0 else first, (
        max(last + size, 0) if last < 0 else min(last, size)
    )


def _is_every(text: str, test: Callable[[str], bool]) -> bool:
    return len(text) > 0 and all(test(character) for character in _characters(text))


def _characters(text: str) -> Iterator[str]:
    for index in range(_size(text)):
        yield _at(text, index)


def _found(place: int) -> int:
    if place < 0:
        raise ValueError("substring not found")
    return place


def _is_dropped(character: str, dropped: str | None) -> bool:
    return character.isspace() if dropped is None else character in dropped


def _filled(text: str, before: int, after: int, fill: str) -> str:
    ord(fill)  # It raises unless this is one character.
    return fill * before + text + fill * after


class StringMethods:
    """Overloads. `self` is a string, never one of this class."""

    def __len__(self: Any) -> int:
        return _size(self)

    def __iter__(self: Any) -> Iterator[str]:
        return _characters(settled(self))

    def __reversed__(self: Any) -> Iterator[str]:
        return iter(self[::-1])

    def __getitem__(self: Any, key: int | slice) -> str:
        text = settled(self)
        if not isinstance(key, slice):
            return _at(text, _index(key, _size(text)))
        places = range(_size(text))[key] if key.step is not None else None
        if places is not None:
            return "".join([_at(text, place) for place in places])
        start, stop = _bounds(text, key.start, key.stop)
        return _between(text, min(start, stop), stop)

    def find(self: Any, part: str, start: int | None = None, end: int | None = None, /) -> int:
        return _position(self, part, *_bounds(self, start, end))

    def rfind(self: Any, part: str, start: int | None = None, end: int | None = None, /) -> int:
        return _position(self, part, *_bounds(self, start, end), True)

    def index(self: Any, part: str, start: int | None = None, end: int | None = None, /) -> int:
        return _found(self.find(part, start, end))

    def rindex(self: Any, part: str, start: int | None = None, end: int | None = None, /) -> int:
        return _found(self.rfind(part, start, end))

    def count(self: Any, part: str, start: int | None = None, end: int | None = None, /) -> int:
        (place, stop), found = _bounds(self, start, end), 0
        while (place := _position(self, part, place, stop)) >= 0:
            place, found = place + max(len(part), 1), found + 1
        return found

    def startswith(self: Any, prefix: str | tuple[str, ...], start: int | None = None, /) -> bool:
        if isinstance(prefix, tuple):
            return any(self.startswith(each, start) for each in prefix)
        first, size = _bounds(self, start, None)
        return _position(self, prefix, first, min(first + len(prefix), size)) >= 0

    def endswith(self: Any, suffix: str | tuple[str, ...], /) -> bool:
        if isinstance(suffix, tuple):
            return any(self.endswith(each) for each in suffix)
        return _position(self, suffix, max(len(self) - len(suffix), 0), len(self)) >= 0

    def removeprefix(self: Any, prefix: str, /) -> str:
        return _between(self, len(prefix) * self.startswith(prefix), len(self))

    def removesuffix(self: Any, suffix: str, /) -> str:
        return _between(self, 0, len(self) - len(suffix) * self.endswith(suffix))

    def lstrip(self: Any, dropped: str | None = None, /) -> str:
        start = 0
        while start < len(self) and _is_dropped(_at(self, start), dropped):
            start += 1
        return _between(self, start, len(self))

    def rstrip(self: Any, dropped: str | None = None, /) -> str:
        stop = len(self)
        while stop and _is_dropped(_at(self, stop - 1), dropped):
            stop -= 1
        return _between(self, 0, stop)

    def strip(self: Any, dropped: str | None = None, /) -> str:
        return self.lstrip(dropped).rstrip(dropped)

    def split(self: Any, sep: str | None = None, maxsplit: int = -1) -> list[str]:
        if sep is None:
            return _words(self, maxsplit)
        if not sep:
            raise ValueError("empty separator")
        parts: list[str] = []
        start = 0
        while len(parts) != maxsplit and (stop := _position(self, sep, start, len(self))) >= 0:
            parts.append(_between(self, start, stop))
            start = stop + len(sep)
        parts.append(_between(self, start, len(self)))
        return parts

    def rsplit(self: Any, sep: str | None = None, maxsplit: int = -1) -> list[str]:
        parts = StringMethods.split(self[::-1], sep and sep[::-1], maxsplit)
        return [part[::-1] for part in reversed(parts)]

    def partition(self: Any, sep: str, /) -> Sequence[str]:
        parts = StringMethods.split(self, sep, 1)
        return (parts[0], sep, parts[1]) if len(parts) > 1 else (self, "", "")

    def replace(self: Any, old: str, new: str, count: int = -1, /) -> str:
        if old:
            return new.join(StringMethods.split(self, old, count))
        places = range(len(self) + 1 if count < 0 else min(count, len(self) + 1))
        return "".join([new + self[n : n + 1] for n in places]) + self[len(places) :]

    def ljust(self: Any, width: int, fill: str = " ", /) -> str:
        return _filled(self, 0, width - len(self), fill)

    def rjust(self: Any, width: int, fill: str = " ", /) -> str:
        return _filled(self, width - len(self), 0, fill)

    def center(self: Any, width: int, fill: str = " ", /) -> str:
        spare = max(width - len(self), 0)
        before = spare // 2 + (spare & width & 1)
        return _filled(self, before, spare - before, fill)

    def zfill(self: Any, width: int, /) -> str:
        signs = int(self.startswith(("+", "-")))
        return self[:signs] + "0" * (width - len(self)) + self[signs:]

    def lower(self: Any) -> str:
        return "".join([character.lower() for character in _characters(self)])

    def upper(self: Any) -> str:
        return "".join([character.upper() for character in _characters(self)])

    def capitalize(self: Any) -> str:
        return _titled(_at(self, 0)) + self[1:].lower() if self else self

    def title(self: Any) -> str:
        pieces, follows_letter = [], False
        for character in _characters(self):
            pieces.append(character.lower() if follows_letter else _titled(character))
            follows_letter = character.islower() or character.isupper()
        return "".join(pieces)

    def islower(self: Any) -> bool:
        return any(x.islower() for x in self) and not any(x.isupper() for x in self)

    def isupper(self: Any) -> bool:
        return any(x.isupper() for x in self) and not any(x.islower() for x in self)


_index = intrinsic()(lambda key, size: sequences.position(key, size, "string index out of range"))
_titled = intrinsic()(lambda character: control.for_options(latin(character), str.title))


def _words(text: str, most: int) -> list[str]:
    words: list[str] = []
    start = 0
    while start < len(text):
        stop = start
        while stop < len(text) and not _at(text, stop).isspace():
            stop += 1
        if stop > start:
            stop = len(text) if len(words) == most else stop
            words.append(_between(text, start, stop))
        start = stop + 1
    return words


def repeated(text: object, times: object) -> object:
    """`text * times`."""
    text, times = settled(text), trace().call(max, as_index(times), 0)
    piece = fields.writing(text, "", "")
    out = strings.room_for(trace().call(min, times, 2**30) * piece.most)
    sequences.counted(lambda: times, lambda n: piece.write(out + staged(n * piece.most)))
    return Built(out.node, times * piece.most, strings.is_legible(text))


@intrinsic(ord)
def _ord(text: object, /) -> Size:
    if (code := strings.character_code(text)) is not None:
        return code
    span = span_of(text)
    trace().require(equal(span.size, 1), TypeError, "ord() expected a character")
    return span.code_at(0)


@intrinsic(chr)
def _chr(number: object, /) -> object:
    code: Any = as_index(number)
    trace().require((code >= 0) & (code < 0x110000), ValueError, "chr() arg not in range(0x110000)")
    return strings.character(code)
