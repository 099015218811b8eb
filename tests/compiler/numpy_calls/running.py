"""Running a drawn call, compiled and as plain Python, and recording all that can be seen of it."""

import functools
import operator
import warnings
from typing import NamedTuple
from unittest import mock

import numpy as np
from llvmlite import binding as llvm

from batchsim.compiler import functions
from batchsim.compiler.backend import machine
from batchsim.compiler.context import trace
from batchsim.compiler.lib.numpy import complex_functions, layout
from batchsim.compiler.lib.numpy.construction import as_array, is_array
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import arrays, control, sequences, visiting
from batchsim.compiler.values.base import type_of
from batchsim.compiler.values.numbers import FLOAT, INT, NUMBERS, Num, bitcast, convert, weak

_WORDS = 200_000
_forms = []
"""What each tag in the words stands for, as a function that reads the rest."""


class Seen(NamedTuple):
    """An array's items, with how it lies in memory."""

    items: np.ndarray
    strides: tuple | None
    """In items. None where it is not known."""
    is_writable: bool | None


def fixed(items, shape):
    """A lane's own array of a constant shape."""
    return items.reshape(shape).copy()


def record(log, value):
    log.append(value)


def put(target, key, value):
    target[key] = value


def scribble(value):
    """Write to each array in `value` that can be written."""


def source_of(draw, expression, probes=True):
    """With `probes`, it writes to the inputs and then to the result, to show what they share."""
    inputs = "(" + "".join(f"{name}, " for name in draw.inputs) + ")"
    lines = [f"{name} = fixed({name}, {shape})" for name, (shape, *_) in draw.inputs.items()]
    lines += [*draw.lines, f"result = {expression}", f"record(log, (result, {inputs}))"]
    if probes:
        lines += [f"scribble({inputs})", "record(log, result)"]
        lines += ["scribble(result)", f"record(log, {inputs})"]
    return "\n    ".join([f"def call(log, {', '.join(draw.inputs)}):", *lines])


def _defined(source, **names):
    scope = {"__name__": "__main__", "np": np, "operator": operator, "nan": np.nan, "inf": np.inf}
    scope |= {"fixed": fixed, "put": put, "record": record, "scribble": scribble} | names
    exec(compile(source, "<call>", "exec"), scope)
    return scope["call"]


def by_numpy(source, lane):
    """What it records, or the exception. None where the result depends on the processor."""
    log = []
    call = _defined(source, record=lambda _, x: log.append(_seen(x)), scribble=_scribble_plain)
    with warnings.catch_warnings(record=True) as caught, np.errstate(all="warn"):
        warnings.simplefilter("always")
        try:
            call(None, *lane)
        except Exception as error:
            return error
    is_undefined = any("invalid value encountered in cast" in str(x.message) for x in caught)
    return None if is_undefined else log


def _seen(value):
    if isinstance(value, tuple | list):
        return (tuple if isinstance(value, tuple) else list)(map(_seen, value))
    if not isinstance(value, np.ndarray):
        return value
    strides = tuple(stride // value.itemsize for stride in value.strides)
    return Seen(value.copy(), strides, value.flags.writeable)


def _scribble_plain(value):
    if isinstance(value, tuple | list):
        for item in value:
            _scribble_plain(item)
    elif isinstance(value, np.ndarray) and value.flags.writeable and value.dtype.kind in "biuf":
        value[...] = ~value if value.dtype == bool else np.where(value == 77, 78, 77)


def compiled(source, lane, optimises):
    """A function from a lane's inputs to what it records, or to the exception. Raises a refusal.

    LLVM's optimiser takes most of a compile's time, so it runs only with `optimises`.
    """
    call, words = functions.compiled(_defined(source)), np.zeros(_WORDS, np.int64)

    def run(lane):
        words[0] = 1
        try:
            call(words, *lane)
        except Exception as error:
            if not hasattr(error, "__notes__"):  # It did not come from compiled code.
                raise
            return error
        rest, log = iter(words[1 : words[0]].tolist()), []
        for tag in rest:
            log.append(_forms[tag](rest))
        return log

    _forms.clear()
    with mock.patch.object(functions, "address_of", functools.partial(_address_of, optimises)):
        run(lane)
    return run


def _address_of(optimises, name, key, source):
    """Like `machine.address_of`, but never from a cache, since compiling fills `_forms`."""
    made = source("entry_point")
    if optimises or made.linked:
        return machine.address_of(
            name, f"{key}{id(made)}", lambda symbol: source(symbol)._replace(is_keyed=False)
        )
    module = llvm.parse_assembly(made.text)
    module.verify()
    machine._codegen()  # Starts LLVM.
    target = llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=0, jit=True
    )
    module.triple, module.data_layout = target.triple, str(target.target_data)
    for function in module.functions:
        if function.is_declaration and not function.name.startswith("llvm."):
            assert machine._provide(function.name), function.name
    _address_of.engine = llvm.create_mcjit_compiler(module, target)  # Kept until the next one.
    _address_of.engine.finalize_object()
    return _address_of.engine.get_function_address("entry_point")


intrinsic(fixed, folds=False)(lambda items, shape: visiting.copy(arrays.dense(items.memory, shape)))


@intrinsic(record, folds=False, resolves=False)
def _record(log, value):
    control.resolved(functools.partial(_record_option, log), value)


def _write(log, *numbers):
    at = weak(log.get(0))
    for place, number in enumerate(numbers):
        log.put([at + place], number)
    log.put([0], at + len(numbers))


def _begin(log, form, *numbers):
    _forms.append(form)
    _write(log, len(_forms) - 1, *numbers)


def _read(words):
    return _forms[next(words)](words)


def _word(number):
    if number.dtype.kind != "f":
        return convert(number, INT)
    wide = convert(number, FLOAT)
    return bitcast(wide, INT) if isinstance(wide, Num) else wide.view(INT)


def _items(words, count, dtype):
    taken = np.array([next(words) for _ in range(count)], np.int64)
    with np.errstate(all="ignore"):
        return (taken.view(float) if dtype.kind == "f" else taken).astype(dtype)


def _record_option(log, value):
    kind = type_of(value)
    if issubclass(kind, tuple | list):
        length, kind = sequences.length(value), tuple if issubclass(kind, tuple) else list
        _begin(log, lambda words: kind([_read(words) for _ in range(next(words))]), length)
        for index in visiting.count(length, 1000):
            _record(log, sequences.item_at(value, index))
    elif complex_functions.is_complex(value):
        _begin(log, lambda words: _complex(kind, _read(words), _read(words)))
        _record(log, trace().call(np.real, value))
        _record(log, trace().call(np.imag, value))
    elif isinstance(value, Num):
        _begin(log, lambda words: kind(_items(words, 1, value.dtype)[0]), _word(value))
    elif is_array(value):
        _record_array(log, as_array(value))
    else:
        assert isinstance(value, (*NUMBERS, np.dtype)) or value is None, value
        _begin(log, lambda words: value)


def _complex(kind, real, imag):
    if not isinstance(real, Seen):
        return kind(complex(real, imag))
    items = real.items.astype(np.result_type(real.items, 1j))
    items.imag = imag.items
    return Seen(items, None, None)


def _record_array(log, array):
    is_laid_out = not layout.is_open(array)

    def form(words):
        shape, strides = (tuple(next(words) for _ in range(array.ndim)) for _ in range(2))
        items = _items(words, np.prod(shape, dtype=int), array.dtype).reshape(shape)
        return Seen(items, strides if is_laid_out else None, not array.read_only)

    _begin(log, form, *array.shape, *array.strides)
    (flat,) = visiting.simplified(array)
    for index in visiting.indices(flat.shape, 1):
        _write(log, _word(flat.get(*index)))


@intrinsic(scribble, folds=False)
def _scribble(value):
    if issubclass(type_of(value), tuple | list):
        for index in visiting.count(sequences.length(value), 1000):
            control.resolved(_scribble, sequences.item_at(value, index))
    elif isinstance(value, arrays.Array) and not value.read_only:
        (flat,) = visiting.simplified(value)
        for index in visiting.indices(flat.shape, 1):
            item = flat.get(*index)
            is_marked = trace().call(np.equal, item, 77)
            flat.put(index, ~item if value.dtype == bool else convert(is_marked, INT) + 77)
