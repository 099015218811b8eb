"""The driver for one thread, as a built-in function of Python's.

Most of a small step's time is the call, and Numba's way in costs twice as much as this one.
"""

import ctypes
import functools
from collections.abc import Callable

from batchsim.compiler.backend import machine
from batchsim.compiler.backend.cache import build_key
from batchsim.engine.kernel.calling import AFTER_HEADER, CHECK, MAX_ADDRESSES, STEP, TUPLE_ITEMS

_NAMES = ("entry", "table", "lanes", "actions", "outputs", "phase")
_FASTCALL = 0x80
_READ = """
  %{name}.place = getelementptr ptr, ptr %args, i64 {place}
  %{name}.object = load ptr, ptr %{name}.place
  %{name} = call i64 @PyLong_AsLongLong(ptr %{name}.object)"""
_CALL = "call i64 %kernel(i64 %table, ptr %list, i64 0, i64 %lanes, i64 {})"
_TEXT = f"""
declare i64 @PyLong_AsLongLong(ptr)
declare ptr @PyLong_FromLongLong(i64)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)

define internal i64 @word(i64 %object, i64 %offset) alwaysinline {{
  %address = add i64 %object, %offset
  %pointer = inttoptr i64 %address to ptr
  %word = load i64, ptr %pointer
  ret i64 %word
}}

define ptr @SYMBOL(ptr %self, ptr %args, i64 %count) {{
start:
  %list = alloca [{MAX_ADDRESSES} x i64]
  {"".join(_READ.format(name=name, place=place) for place, name in enumerate(_NAMES))}
  %kernel = inttoptr i64 %entry to ptr
  %length = call i64 @word(i64 %outputs, i64 {AFTER_HEADER})
  br label %array
array:
  %index = phi i64 [0, %start], [%following, %next]
  %object = phi i64 [%actions, %start], [%item, %next]
  %data = call i64 @word(i64 %object, i64 {AFTER_HEADER})
  %slot = getelementptr i64, ptr %list, i64 %index
  store i64 %data, ptr %slot
  %more = icmp slt i64 %index, %length
  br i1 %more, label %next, label %listed
next:
  %skipped = mul i64 %index, 8
  %offset = add i64 %skipped, {TUPLE_ITEMS}
  %item = call i64 @word(i64 %outputs, i64 %offset)
  %following = add i64 %index, 1
  br label %array
listed:
  %thread = call ptr @PyEval_SaveThread()
  %is_step = icmp eq i64 %phase, {STEP}
  br i1 %is_step, label %check, label %run
check:
  %verdict = {_CALL.format(CHECK)}
  %is_allowed = icmp eq i64 %verdict, 0
  br i1 %is_allowed, label %run, label %done
run:
  %code = {_CALL.format("%phase")}
  br label %done
done:
  %result = phi i64 [%verdict, %check], [%code, %run]
  call void @PyEval_RestoreThread(ptr %thread)
  %boxed = call ptr @PyLong_FromLongLong(i64 %result)
  ret ptr %boxed
}}
"""


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_definition = _MethodDef(b"run_serial", None, _FASTCALL, None)  # It must outlast the function.


@functools.cache
def serial_driver() -> Callable[..., int]:
    """`run(entry, table, lanes, id(actions), id(outputs), phase)`, which trusts its arguments.

    It runs `phase` on all lanes. A STEP first checks every action, and stops if one is bad.
    """
    _definition.address = machine.address_of(
        "serial", build_key(_TEXT), lambda symbol: machine.Source(_TEXT.replace("SYMBOL", symbol))
    )
    kind = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)
    return kind(("PyCFunction_NewEx", ctypes.pythonapi))(ctypes.addressof(_definition), None, None)
