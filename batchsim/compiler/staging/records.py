"""How Python hands things to staged code: each as one 64-bit word, as its annotation says."""

import inspect
import struct
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar, cast, dataclass_transform

import numpy as np

from batchsim.compiler.staging.flow import Pointer
from batchsim.compiler.staging.values import Value, where


class Kind(NamedTuple):
    encode: Callable[[Any], int]
    """From Python's object to the word."""
    decode: Callable[[Value], Any]
    """From the word to what staged code sees."""


def _array_of(dtype: type, *alike: type) -> Kind:
    accepted = tuple(map(np.dtype, (dtype, *alike)))

    def encode(array: np.ndarray | None) -> int:
        if array is None:
            return 0
        if array.dtype not in accepted or not array.flags.c_contiguous:
            raise TypeError(f"a contiguous array of {np.dtype(dtype)} is needed, not {array.dtype}")
        return array.ctypes.data

    return Kind(encode, lambda address: Pointer.at(address, dtype))


def _float_bits(number: float) -> int:
    return struct.unpack("q", struct.pack("d", number))[0]


# Python gives a number, an array or None; staged code sees a Value or a Pointer.
Int = Annotated[Any, Kind(lambda whole: (int(whole) + 2**63) % 2**64 - 2**63, lambda word: word)]
Real = Annotated[Any, Kind(_float_bits, lambda word: word.view(np.float64))]
Bytes = Annotated[Any, _array_of(np.uint8, np.bool_)]
Ints = Annotated[Any, _array_of(np.int64)]
Floats = Annotated[Any, _array_of(np.float32)]
Doubles = Annotated[Any, _array_of(np.float64)]


def kinds_of(annotated: Any, skip: int = 0) -> dict[str, Kind]:
    """Of a record's fields, or of a function's parameters after the first `skip`."""
    annotations = list(inspect.get_annotations(annotated).items())[skip:]
    return {name: _kind(each) for name, each in annotations if name != "return"}


def _address(record: "Record | None") -> int:
    return 0 if record is None else record.address


def _kind(annotation: Any) -> Kind:
    if isinstance(annotation, type):
        return Kind(_address, lambda word: _StagedRecord(annotation, word))
    return annotation.__metadata__[0]


@dataclass_transform(kw_only_default=True)
class Record:
    """Named fields, as in a dataclass, which staged code reads at `address`.

    A record keeps its arrays alive. Only Python may set a field, and only between calls. A field
    that is a record may be None, if staged code reads nothing of it but its `address`, which is 0.
    """

    fields: ClassVar[dict[str, tuple[int, Kind]]]

    def __init_subclass__(cls) -> None:
        cls.fields = {name: (i, kind) for i, (name, kind) in enumerate(kinds_of(cls).items())}

    def __init__(self, **values: Any) -> None:
        self.__setstate__(values)

    def __setattr__(self, name: str, value: Any) -> None:
        (place, kind), own = self.fields[name], vars(self)
        if value is not own[name]:
            own["_words"][place], own[name] = kind.encode(value), value

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self.fields}

    def __setstate__(self, values: dict[str, Any]) -> None:
        fields = self.fields.items()
        words = np.array([kind.encode(values[name]) for name, (_, kind) in fields], np.int64)
        vars(self).update(values, _words=words, _address=words.ctypes.data)

    @property
    def address(self) -> int:
        return vars(self)["_address"]


class _StagedRecord:
    """A record as staged code sees it."""

    def __init__(self, record: type[Record], address: Value) -> None:
        self.record, self.node = record, address.node

    @property
    def address(self) -> Value:
        return Value(self.node, np.int64)

    def __getattr__(self, name: str) -> Any:
        place, kind = self.record.fields[name]
        return kind.decode(Pointer.at(self.address, np.int64).unchanging(place))


_R = TypeVar("_R", bound=Record)
_T = TypeVar("_T")


def either(condition: Value, chosen: _R, otherwise: _R) -> _R:
    """`where`, for two records of one class."""
    address = where(condition, chosen.address, otherwise.address)
    return _StagedRecord(vars(chosen)["record"], address)  # type: ignore[return-value]


def row_of(kind: type[_T], table: Pointer, index: Any) -> _T:
    """A row of a table of int64, as the NamedTuple whose fields are its columns."""
    columns = len(cast(Any, kind)._fields)
    row = table + index * columns
    return kind(*(row[column] for column in range(columns)))
