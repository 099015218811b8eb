"""Staged code as a built-in function of Python's, for where ctypes' way in would take too long."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from batchsim.compiler.backend.cache import build_key
from batchsim.compiler.backend.machine import address_of
from batchsim.compiler.staging.calls import call_c
from batchsim.compiler.staging.flow import Pointer
from batchsim.compiler.staging.kernels import source_of_words
from batchsim.compiler.staging.values import Value

_FASTCALL = 0x80
# Where CPython keeps a tuple's length and items, and NumPy an array's data pointer. In words.
HEADER_WORDS, _TUPLE_ITEMS = object.__basicsize__ // 8, tuple.__basicsize__ // 8
ARRAY_WORDS = np.ndarray.__basicsize__ // 8


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_definitions: list[_MethodDef] = []  # Each must outlast its function.


def builtin(body: Callable[[Callable[[int], Value], Value], Value]) -> Callable[..., int]:
    """A function of integers, which it trusts, from batchsim's own `body(argument, count)`.

    That gets the integer at a place from `argument`, and starts with the GIL held.
    """

    def entry(module: Value, objects: Value, count: Value) -> Value:
        def argument(place: int) -> Value:
            boxed = Pointer.at(objects, np.int64)[place]
            return Value(call_c("PyLong_AsLongLong", "i64", boxed), np.int64)

        return Value(call_c("PyLong_FromLongLong", "i64", body(argument, count)), np.int64)

    name = entry.__name__ = body.__name__
    key = build_key(body.__module__, name)
    address = address_of(name, key, lambda symbol: source_of_words(entry, 3, symbol))
    _definitions.append(definition := _MethodDef(name.encode(), address, _FASTCALL, None))
    kind = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)
    return kind(("PyCFunction_NewEx", ctypes.pythonapi))(ctypes.addressof(definition), None, None)


@contextmanager
def without_gil() -> Iterator[None]:
    thread = Value(call_c("PyEval_SaveThread", "i64"), np.int64)
    yield
    call_c("PyEval_RestoreThread", "void", thread)


def array_data(array: Value) -> Value:
    """The address of the items of the NumPy array with this `id`."""
    return Pointer.at(array, np.int64)[HEADER_WORDS]


def array_words(array: Value) -> tuple[Pointer, Value, Pointer, Pointer, Pointer]:
    """(its own words, its number of axes, its shape, its strides, its base's words or null)."""
    words = Pointer.at(array, np.int64)
    axes = Pointer((words + (HEADER_WORDS + 1)).node, np.int32)[0].astype(np.int64)
    shape, strides, base = (Pointer.at(words[HEADER_WORDS + n], np.int64) for n in (2, 3, 4))
    return words, axes, shape, strides, base


def tuple_items(items: Value) -> tuple[Pointer, Value]:
    """(the `id` of each item, their number) for the tuple with this `id`."""
    words = Pointer.at(items, np.int64)
    return words + _TUPLE_ITEMS, words[HEADER_WORDS]
