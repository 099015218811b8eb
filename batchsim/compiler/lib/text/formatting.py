"""Making strings from pieces: f-strings, `+`, `str`, `format` and `%`.

If each piece is one of a few strings, so is the result. Otherwise it is `Formatted`, which only
lists its pieces. It is built when it is stored or looked at, so a mere message costs nothing.
"""

import builtins
import enum
import itertools
import math
import operator
import re
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from batchsim.compiler.context import Site, trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.ir.code import Node
from batchsim.compiler.lib.folding import is_plain
from batchsim.compiler.lib.python import showing
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.lib.text import fields, strings
from batchsim.compiler.lib.text.strings import Built, BuiltType, StringType, is_text, staged
from batchsim.compiler.values import control, visiting
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.base import POISON, type_of
from batchsim.compiler.values.choices import Choice, options_of
from batchsim.compiler.values.composites import Composite, Text
from batchsim.compiler.values.merging import Merge
from batchsim.compiler.values.numbers import (
    BOOL,
    INT,
    Mixed,
    Num,
    Size,
    by_kind,
    convert,
    tag_of,
    weak,
)
from batchsim.compiler.values.tables.families import OneOf, one_of
from batchsim.compiler.values.types import AbstractType, GroupType, Heap, known

_MOST_RESULTS = 2048  # Of joining strings that are each one of a few.
_DIRECTIVE = re.compile(
    r"%(?:\((?P<key>[^()]*)\))?(?P<flags>[-#0 +]*)(?P<size>[\d.*]*)[hlL]?(?P<kind>.?)"
)
_FIELD_STEP = re.compile(r"\.([^.[]+)|\[([^]]+)\]")

Piece = tuple[Any, str, Any]
"""A value, its conversion and its format."""


@dataclass(eq=False)
class Unread(Composite):
    """In a piece: a list, an array or an object, whose text only a message can have.

    It may change before the string is built. So if that happens, the next attempt at compiling
    reads it where the string is made.
    """

    FIXED = 1
    site: Site
    value: Any


@dataclass(eq=False)
class Formatted(Text):
    merges: int = 0
    """1 if it comes from where paths met, and 2 if it extends such a one, as in a loop."""

    @property
    def is_legible(self) -> bool:
        return all(itertools.starmap(_is_legible, self.pieces))

    def parts(self) -> tuple[object, ...]:
        return tuple(value for value, _, _ in self.pieces)

    def abstract_type(self, heap: Heap) -> Any:
        forms = tuple(piece[1:] for piece in self.pieces)
        if self.merges > 1:
            return BuiltType(self.is_legible)
        return FormattedType(GroupType(forms, known(self.parts(), heap), tuple), self.is_legible)

    def built(self) -> Built:
        writings = [_writing(*piece) for piece in self.pieces]
        out = strings.room_for(sum(each.most for each in writings))
        size: Size = 0
        for each in writings:
            size = size + each.write(out + staged(size))
        return Built(out.node, size, self.is_legible)

    def truth(self) -> Any:
        is_never_empty = any(isinstance(x, Num) or (type(x) is str and x) for x in self.parts())
        return is_never_empty or self.built().truth()


@dataclass
class FormattedType(StringType):
    """Where paths meet, the pieces merge one by one. To be stored, the string is built."""

    values: GroupType
    is_legible: bool

    def join(self, other: AbstractType, merge: Merge) -> AbstractType | None:
        if not merge.is_logged or isinstance(other, BuiltType):
            return super().join(other, merge)
        if isinstance(other, FormattedType) and (values := self.values.join(other.values, merge)):
            return FormattedType(values, self.is_legible and other.is_legible)
        return None

    def generalised(self, merge: Merge) -> AbstractType:
        if not merge.is_logged:
            return BuiltType(self.is_legible)
        return replace(self, values=self.values.generalised(merge))

    def children(self) -> tuple[AbstractType, ...]:
        return (self.values,)

    def flatten(self, value: Formatted, merge: Merge) -> list[Node]:
        return self.values.flatten(value, merge)

    def build(self, leaves: Iterator[Node], merge: Merge) -> Formatted:
        forms: Any = self.values.key
        pairs = zip(self.values.build(leaves, merge), forms, strict=True)
        return Formatted(tuple((value, *form) for value, form in pairs), merges=1)


def _is_legible(value: object, conversion: str, spec: str) -> bool:
    if isinstance(value, Unread) or _is_known(value):
        return True
    if isinstance(value, Choice):
        return all(_is_legible(option, conversion, spec) for option in value.options)
    if isinstance(value, Num) and value.dtype == BOOL:
        return True
    return fields.is_formatted_here(value, conversion, spec)


def _writing(value: Any, conversion: str, spec: str) -> fields.Writing:
    if isinstance(value, Unread):
        trace().findings.in_arena.add(value.site)  # This attempt is void.
        return fields.writing("", "", "")
    if isinstance(value, Mixed) and not (spec[-1:] in tuple("eEfFgG") and conversion in ("", "%")):
        value = Choice(by_kind(sorted(value.kinds, key=tag_of).index, value), (*value.options(),))
    if isinstance(value, Choice) and not isinstance(value, OneOf):
        text = control.for_options(value, lambda x: Formatted(((x, conversion, spec),)).built())
        return fields.writing(text, "", "")
    if _is_known(value) or (isinstance(value, Num) and value.dtype == BOOL):
        return fields.writing(_field(value, conversion, spec), "", "")
    return fields.writing(value, conversion, spec)


def _is_known(value: object) -> bool:
    """Whether Python can format it while compiling."""
    return all(is_plain(x) or isinstance(x, enum.Enum) for x in options_of(value))


def formatted(value: object, conversion: str = "", spec: Any = "") -> Any:
    """One field of an f-string."""
    if value is POISON or spec is POISON:
        return POISON
    if isinstance(spec, Choice):
        return control.for_options(spec, lambda option: formatted(value, conversion, option))
    if not isinstance(spec, str):
        return Text(((value, conversion, spec),))
    return _field(value, conversion, spec)


def _field(value: Any, conversion: str, spec: str) -> Any:
    now = trace()
    if isinstance(value, Num) and value.dtype == BOOL and not isinstance(value, Mixed):
        flags = [fields.shown(value.python_type(x), conversion, spec) for x in (False, True)]
        return one_of(flags, weak(convert(value, INT)))
    if _is_known(value):
        return control.resolved(lambda known: fields.shown(known, conversion, spec), value)
    if isinstance(value, Num) and not isinstance(value, Mixed) and value.dtype.kind in "iu":
        if conversion in ("r", "a") and not value.is_weak:
            name = f"np.{value.dtype.type.__name__}("
            return _field(joined([name, _field(value, "", ""), ")"]), "", spec)
        if conversion in ("s", "r", "a") and spec:
            return _field(_field(value, "", ""), "", spec)
    if strings.is_varying(value) and conversion in ("", "s") and not spec:
        return value
    if all(_is_known(x) or isinstance(x, Num) or is_text(x) for x in options_of(value)):
        if not isinstance(value, Choice | Mixed):  # Python raises here for a wrong format.
            fields.shown(type_of(value)("1"), conversion, spec)
        return Formatted(((value, conversion, spec),), _merges([value]))
    if now.site not in now.findings.in_arena:
        return Formatted(((Unread(now.site, value), conversion, spec),))
    if isinstance(value, Array):
        return Formatted(((visiting.copy(value), conversion, spec),)).built()
    if isinstance(value, Choice):
        return control.for_options(value, lambda option: _field(option, conversion, spec))
    if conversion == "%":
        raise Unsupported(f"compiled code cannot format a {type_of(value).__name__} with {spec}")
    if not conversion and (method := showing.own_format(value)):
        return now.call(method, spec)
    if spec and not conversion:
        raise TypeError(f"unsupported format string passed to {type_of(value).__name__}")
    return _field(showing.text_of(value, conversion or "s"), "", spec)


def joined(texts: Sequence[Any]) -> Any:
    """`"".join(texts)`."""
    if any(text is POISON for text in texts):
        return POISON
    texts = [text for text in texts if not (isinstance(text, str) and not text)]
    if all(isinstance(text, str) for text in texts):
        return "".join(texts)
    if len(texts) == 1 and strings.is_varying(texts[0]):
        return texts[0]
    if all(isinstance(text, str | OneOf) for text in texts) and (few := _one_of_few(texts)):
        return few
    pieces: list[Piece] = []
    for text in texts:
        pieces += text.pieces if isinstance(text, Formatted) else [(text, "", "")]
    return Formatted(tuple(pieces), _merges(texts))


def _merges(values: Sequence[object]) -> int:
    """Of a string that is made from these."""
    options = (option for value in values for option in options_of(value))
    return 2 * any(isinstance(option, Formatted) and option.merges for option in options)


def _one_of_few(texts: Sequence[Any]) -> Any:
    """None if there would be too many results, or if they may grow without end."""
    if math.prod(len(options_of(text)) for text in texts) > _MOST_RESULTS:
        return None
    results = ["".join(each) for each in itertools.product(*map(options_of, texts))]
    index: Size = 0
    for text in (x for x in texts if isinstance(x, OneOf)):
        index = index * len(text.options) + text.tag
        # In a loop that extends a string, an earlier result is among its options the next time.
        shortest, every = min(text.options, key=len), "\0".join(text.options)
        if any(len(x) > len(shortest) and x in every for x in results if shortest in x):
            return None
    return one_of(results, index)


intrinsic(str, resolves=False)(lambda object="": formatted(object, "s"))
intrinsic(repr, resolves=False)(lambda value, /: formatted(value, "r"))
intrinsic(ascii, resolves=False)(lambda value, /: formatted(value, "a"))
intrinsic(builtins.format, resolves=False)(lambda value, spec="", /: formatted(value, "", spec))


def with_fields(template: str, /, *args: object, **keywords: object) -> Any:
    """`str.format`."""
    return _filled(template, args, keywords, itertools.count())


def _filled(template: str, args: Sequence[object], keywords: Any, places: Iterator[int]) -> Any:
    now, pieces = trace(), []
    for text, name, spec, conversion in string.Formatter().parse(template):
        pieces.append(text)
        if name is None:
            continue
        first = re.split(r"[.[]", name)[0]
        if first and not first.isdigit():
            value = keywords[first]
        else:
            value = args[int(first) if first else next(places)]
        for attribute, key in _FIELD_STEP.findall(name, len(first)):
            reader = getattr if attribute else operator.getitem
            value = now.call(reader, value, attribute or (int(key) if key.isdigit() else key))
        pieces.append(
            formatted(value, conversion or "", _filled(spec or "", args, keywords, places))
        )
    return joined(pieces)


def with_percent(template: str, values: Any) -> Any:
    """`template % values`."""
    directives = list(_DIRECTIVE.finditer(template))
    if any("*" in each["size"] for each in directives):
        return Text(((values, "%", template),))
    given = list(values) if isinstance(values, tuple) else [values]
    pieces, end = [], 0
    for each in directives:
        pieces.append(template[end : each.start()])
        end = each.end()
        if each[0] == "%%":
            pieces.append("%")
        elif each["key"] is not None:
            pieces.append(_directed(trace().call(operator.getitem, values, each["key"]), each))
        elif given:
            pieces.append(_directed(given.pop(0), each))
        else:
            raise TypeError("not enough arguments for format string")
    if given and (isinstance(values, tuple) or not hasattr(type_of(values), "keys")):
        raise TypeError("not all arguments converted during string formatting")
    return joined([*pieces, template[end:]])


def _directed(value: object, directive: re.Match[str]) -> Any:
    """The usual directives are turned into formats."""
    flags, size, kind = directive["flags"], directive["size"], directive["kind"]
    if kind in ("s", "r", "a") and "." not in size:
        return formatted(value, kind, size and ("<" if "-" in flags else ">") + size)
    is_whole = isinstance(value, Num) and (kind in "di" or value.dtype.kind != "f")
    if kind in tuple("dixXo") and is_whole and "." not in size and "#" not in flags:
        sign = "+" if "+" in flags else " " * (" " in flags)
        spec = f"<{sign}{size}" if "-" in flags else f"{sign}{'0' * ('0' in flags)}{size}"
        return formatted(trace().call(int, value), "", spec + kind.replace("i", "d"))
    return formatted((value,) if isinstance(value, tuple) else value, "%", f"%{flags}{size}{kind}")
