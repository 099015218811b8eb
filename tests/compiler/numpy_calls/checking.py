"""Holding the NumPy that rules can call to NumPy itself, on seeded random calls.

A table is a list of `entry(...)`, and `check` tests one entry. Each call gives NumPy's values,
types, shapes, exceptions, views and order in memory, or it is refused. The first must compile.

For a longer run, set BATCHSIM_FUZZ to the calls for each entry, and BATCHSIM_SEED to any text.
"""

import inspect
import itertools
import operator
import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from compiler.numpy_calls import running
from compiler.numpy_calls.drawing import DTYPES, Code, Draw, anything
from compiler.numpy_calls.running import Seen

from batchsim.compiler.errors import RuleError, Unsupported

_LANES = 12
_OPTIMISED_SHARE = 0.04
_UFUNC_KEYWORDS = ("out", "where", "casting", "order", "dtype", "subok")


def flag(d):
    return d.one_of(True, True, False)


def out(d):
    """Stands for an array that fits the result, which is drawn when that is known."""
    return out


# The generator for a parameter of this name, unless the entry has its own.
COMMON = {
    "axis": lambda d: d.one_of(lambda: d.axis(), lambda: d.axis(), None),
    "casting": lambda d: d.one_of("unsafe", "same_kind", "safe", "equiv", "no"),
    "copy": lambda d: d.one_of(True, False, None),
    "device": lambda d: d.one_of("cpu", None),
    "dtype": lambda d: d.one_of(*[lambda: d.dtype()] * 5, Code("float"), Code("int"), "f4", None),
    "keepdims": flag,
    "like": lambda d: d.one_of(None, Code("np.zeros(1)")),
    "order": lambda d: d.one_of("C", "F", "F", "A", "K"),
    "out": out,
    "subok": flag,
    "where": lambda d: d.array(d.broadcastable(d.first.shape), ["bool"]),
}


@dataclass
class Entry:
    name: str
    required: tuple
    optional: dict
    values: Callable
    tolerance: float
    signed_zeros: bool
    compared: str
    spelling: str | None

    @property
    def function(self):
        return eval(self.name.partition(":")[0], {"np": np, "operator": operator})

    @property
    def parameters(self):
        """Those of NumPy's signature that come after the required ones, by name."""
        if self.spelling:
            return {}
        try:
            found = list(inspect.signature(self.function).parameters.values())
        except (TypeError, ValueError):  # Before NumPy 2.4, functions in C have no signature.
            names = _UFUNC_KEYWORDS if isinstance(self.function, np.ufunc) else ()
            return {name: inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names}
        places = itertools.takewhile(lambda x: x.kind < x.VAR_POSITIONAL, found)
        rest = found[min(len(self.required), len(list(places))) :]
        return {x.name: x for x in rest if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)}

    @property
    def generators(self):
        """For each optional parameter, or None if there is none."""
        return {name: COMMON.get(name) for name in self.parameters} | self.optional


def entry(
    names,
    *required,
    values=anything,
    tolerance=0,
    signed_zeros=True,
    compared="{}",
    spelling=None,
    **optional,
):
    """An Entry for each of `names`, such as "np.sum np.ndarray.sum". ":label" may follow a name.

    `required` has a generator for each argument that is always given, and `optional` for each
    keyword that COMMON lacks. `values` fills the arrays. Floats may differ by `tolerance` units in
    the last place of the largest number about. `compared` wraps the call, to drop what NumPy leaves
    open. `spelling` replaces it, as in "{0}[{1}]".
    """
    options = values, tolerance, signed_zeros, compared, spelling
    return [Entry(name, required, optional, *options) for name in names.split()]


def numbers_of_calls(default):
    return range(int(os.environ.get("BATCHSIM_FUZZ", default)))


def check(entry, numbers):
    """Try the calls with these numbers. Call 0 is ordinary; the rest take each keyword in turn."""
    assert [name for name, found in entry.generators.items() if not found] == [], "no generator"
    faults = [fault for number in numbers if (fault := fault_of(entry, number))]
    assert not faults, "\n\n".join(faults[:3])


def fault_of(entry, number, refusals=None):
    seed = f"{os.environ.get('BATCHSIM_SEED', '')} {entry.name} {number}"
    draw = Draw(seed).start(number == 0, entry.values)
    rng = np.random.default_rng(draw.getrandbits(64))
    expression = entry.compared.format(_drawn_call(entry, draw, number, rng))
    lanes = [draw.lane(rng) for _ in range(_LANES)]
    shapes = (f"{name}: {dtype}{list(shape)}" for name, (shape, dtype, _) in draw.inputs.items())
    title = f"{entry.name} #{number}: {'; '.join([*shapes, *draw.lines, expression])}"
    optimises = draw.random() < _OPTIMISED_SHARE
    for probes in (True, False):  # It may be only the writes that are refused.
        source = running.source_of(draw, expression, probes)
        wanted = [running.by_numpy(source, lane) for lane in lanes]
        works = any(isinstance(each, list) for each in wanted)
        if draw.is_ordinary and not works:
            return f"{title}\n  NumPy only raises {wanted[0]!r}"
        try:
            run = running.compiled(source, lanes[0], optimises)
            break
        except RuleError as error:
            refusal = error
            if "two names" not in str(error) or not probes:
                is_mistake = works and not isinstance(error.__cause__, Unsupported)
                if draw.is_ordinary or is_mistake or "line" not in str(error):
                    return f"{title}\n  wrongly refused: {error}"
                if works and refusals is not None:
                    refusals.append(f"{title}\n  {refusal}")
                return None
    for lane, expected in zip(lanes, wanted, strict=True):
        if expected is not None and (found := _difference(entry, lane, run(lane), expected)):
            return f"{title}\n  {found}\n  for {[items.tolist() for items in lane]}"
    return None


def _drawn_call(entry, draw, number, rng):
    for generator in entry.required:
        draw.args.append(generator(draw))
    generators = entry.generators
    due = list(generators)[(number - 1) % len(generators)] if generators and number else None
    for name, generator in generators.items():
        if name == due or draw.chance(0.5 if name == "axis" else min(0.3, 0.9 / len(generators))):
            draw.keywords[name] = generator(draw)
    if draw.keywords.get("out") is out:
        del draw.keywords["out"]
        source = running.source_of(draw, _spelt(entry, draw, False), probes=False)
        # NumPy does not always check the shape of `out`, and may then write beyond it.
        may_fit = draw.has_fixed_shapes and (
            draw.first.ndim or isinstance(entry.function, np.ufunc)
        )
        if may_fit and isinstance(found := running.by_numpy(source, draw.lane(rng)), list):
            draw.keywords["out"] = _array_for(draw, found[0][0])
    return _spelt(entry, draw, draw.chance(0.3))


def _array_for(draw, result):
    if type(result) is tuple:
        return tuple(_array_for(draw, part) for part in result)
    model = result.items if isinstance(result, Seen) else np.asarray(result)
    is_other = draw.chance(0.3) or model.dtype.name not in DTYPES
    return draw.array(model.shape, DTYPES if is_other else [model.dtype], only_array=True)


def _spelt(entry, draw, by_position):
    if entry.spelling:
        return entry.spelling.format(*map(repr, draw.args))
    args, keywords = list(map(repr, draw.args)), dict(draw.keywords)
    for name, parameter in entry.parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY or not keywords:
            break
        if not by_position and parameter.kind is not parameter.POSITIONAL_ONLY:
            break
        if name not in keywords and not isinstance(parameter.default, int | str | None):
            break
        args.append(repr(keywords.pop(name, parameter.default)))
    args += [f"{name}={value!r}" for name, value in keywords.items()]
    name = entry.name.partition(":")[0]
    if name.startswith("np.ndarray."):
        name = args.pop(0) + name.removeprefix("np.ndarray")
    return f"{name}({', '.join(args)})"


def _difference(entry, lane, got, expected):
    if isinstance(expected, Exception):
        # A TypeError does not depend on the values, so ours may come from a check that is first.
        kind = Exception if isinstance(expected, TypeError) else type(expected)
        return None if isinstance(got, kind) else f"{got!r:.200}, not {expected!r:.200}"
    if isinstance(got, Exception):
        return f"{got!r:.200}, not {expected[0][0]!r:.200}"
    finite = [np.abs(items[np.isfinite(items)].astype(float)) for items in lane]
    scale = 0 if entry.values is anything else max([0, *(x.max(initial=0) for x in finite)])
    coarsest = max([0, *(np.finfo(x.dtype).eps for x in lane if x.dtype.kind == "f")])
    (result, inputs), (wanted, wanted_inputs) = got[0], expected[0]
    stages = [("the result", result, wanted), ("the inputs", inputs, wanted_inputs)]
    probes = ["after a write to the inputs, the result", "after a write to it, the inputs"]
    stages += zip(probes, got[1:], expected[1:], strict=False)
    is_read_only = False
    for place, (stage, ours, theirs) in enumerate(stages):
        if place == 3 and is_read_only:  # Writing to that result would be refused.
            break
        for a, b in _pairs(ours, theirs):
            if found := _leaf_difference(entry, a, b, scale, coarsest):
                return f"{stage}: {found}"
            is_read_only |= isinstance(a, Seen) and b.is_writable and not a.is_writable
    return None


def _pairs(got, expected):
    if type(got) in (tuple, list) and type(got) is type(expected) and len(got) == len(expected):
        for a, b in zip(got, expected, strict=True):
            yield from _pairs(a, b)
    else:
        yield got, expected


def _leaf_difference(entry, got, expected, scale, coarsest):
    shown = f"{got!r:.300}, not {expected!r:.300}"
    if isinstance(got, np.floating) and isinstance(expected, np.floating) and np.isnan(expected):
        return None if np.isnan(got) else shown  # NumPy may hand on a NaN of the input's type.
    if type(got) is not type(expected) and not _are_alike(got, expected):
        return f"type: {shown}"
    if not isinstance(got, Seen | np.generic | float | complex):
        return None if type(got) not in (tuple, list) and got == expected else shown
    a, b = (x.items if isinstance(x, Seen) else np.asarray(x) for x in (got, expected))
    if a.shape != b.shape or a.dtype != b.dtype:
        return f"shape or dtype: {shown}"
    with np.errstate(all="ignore"):
        same = (a == b) | (a != a) & (b != b)
        if entry.tolerance and a.dtype.kind in "fc":
            info, size = np.finfo(a.dtype), np.maximum(abs(b), scale)
            unit = max(info.eps, coarsest) * size + info.tiny
            same |= np.isfinite(b) & (abs(a - b) <= entry.tolerance * unit)
        elif entry.signed_zeros and a.dtype.kind == "f":
            same &= (b != 0) | (np.signbit(a) == np.signbit(b))
    if not np.all(same):
        return f"values: {a[~same].tolist()}, not {b[~same].tolist()}"
    if isinstance(got, Seen) and got.is_writable and not expected.is_writable:
        return "it can be written"
    if isinstance(got, Seen) and got.strides and a.size and _layout(got) != _layout(expected):
        return f"order: shape {a.shape} has strides {got.strides}, not {expected.strides}"
    return None


def _are_alike(a, b):
    """Such as int64 and longlong."""
    return isinstance(a, np.generic) and isinstance(b, np.generic) and a.dtype == b.dtype


def _layout(seen):
    """What `ravel` and `reshape` could reveal: the strides of the axes that have several items."""
    return [step for step, size in zip(seen.strides, seen.items.shape, strict=True) if size > 1]
