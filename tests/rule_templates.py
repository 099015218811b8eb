"""The pieces of Python and NumPy that generated rules are put together from.

A hole is a letter in braces. It takes a value of this kind:

    s a number      i an integer     b a boolean      a an array     v a vector     m a matrix
    k an array of booleans           j an array of integers          l a list       t a tuple
    x a number or an array           n a list or a vector

A capital takes a name rather than an expression, and keeps it throughout the template. The other
holes are literals, from `LITERALS`.
"""

# What a generated file starts with.
PRELUDE = """\
import bisect, collections, copy, dataclasses, functools, heapq, itertools, math
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete

import batchsim


class Body(NamedTuple):
    mass: float


BODY = Body(1.5)
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))
PRICES = {0: 2.5, 1: -1.0, 2: 0.25, 3: 4.0}
SPRINGS = np.array([[4.0, 1, 0], [1, 5, 2], [0, 2, 6]])


def blend(first, second, share=0.5):
    if share > 1:
        return second
    return first + share * (second - first)


def bump(array, index):
    array[index % len(array)] += 1


def evens(count):
    for number in range(count):
        yield 2 * number


def depth(count):
    return 0 if count <= 0 else 1 + depth(count - 1)


def guarded(values, index):
    try:
        return values[index]
    except IndexError:
        return -1


def matched(number):
    match number:
        case 0 | 1:
            return 5
        case other if other < 0:
            return -other
    return 7


@dataclasses.dataclass
class Counter:
    total: float

    def add(self, amount):
        self.total += amount
        return self
"""

LITERALS = {
    "op": ["+", "-", "*", "+", "-", "*", "/", "//", "%"],
    "bit": ["&", "|", "^"],
    "cmp": ["<", "<=", "==", "!=", ">", ">="],
    "dtype": ["bool", "int", "float", "np.int8", "np.uint8", "np.int16", "np.int32", "np.float32"],
    "axis": ["0", "1", "-1"],
    "small": ["0", "1", "2", "-1", "-2"],
    "count": ["1", "2", "3"],
    "slice": [":", "1:", ":-1", "::-1", "::2", "1:3", ":2", "-2:", "2:0:-1", "3:9", "1::2"],
    "reduce": ["sum", "prod", "min", "max", "mean", "any", "all", "argmax", "argmin", "std"],
    "unary": [
        "abs",
        "sign",
        "floor",
        "ceil",
        "trunc",
        "rint",
        "square",
        "negative",
        "logical_not",
        "isfinite",
    ],
    "smooth": ["sin", "cos", "tanh", "arctan", "exp", "expm1", "sinh", "cbrt"],
    "binary": [
        "minimum",
        "maximum",
        "add",
        "subtract",
        "multiply",
        "copysign",
        "fmod",
        "logical_xor",
        "hypot",
    ],
    "join": ["concatenate", "stack", "hstack", "vstack", "column_stack"],
}


def _templates(text):
    """They are divided by ` ¦ ` or a line's end. Within one, ` ; ` starts a new line."""
    return [each.replace(" ; ", "\n") for each in text.strip().replace("\n", " ¦ ").split(" ¦ ")]


SCALARS = _templates("""
{s} {op} {s} ¦ {s} {op} {s} ¦ {i} {op} {i} ¦ {s} {op} {s} {op} {s} ¦ {b} + {b} ¦ {b} * {s}
{i} {bit} {i} ¦ {b} {bit} {b} ¦ ~{i} ¦ -{s} ¦ not {s} ¦ {i} << {count} ¦ {i} >> {count}
{s} ** {count} ¦ 2 ** {i} ¦ 2.0 ** {small} ¦ abs({s}) ** 0.5 ¦ divmod({s}, {s})
{s} {cmp} {s} ¦ {s} {cmp} {s} {cmp} {s} ¦ {s} and {s} ¦ {s} or {s} ¦ {s} if {b} else {s}
abs({s}) ¦ min({s}, {s}) ¦ max({s}, {s}, {s}) ¦ round({s}) ¦ round({s}, 1) ¦ int({s}) ¦ float({s})
bool({s}) ¦ {dtype}({s}) ¦ math.floor({s}) ¦ math.ceil({s}) ¦ math.copysign({s}, {s})
math.sqrt(abs({s})) ¦ math.exp({s}) ¦ math.log(1 + abs({s})) ¦ math.atan2({s}, {s})
math.tanh({s}) ¦ math.hypot({s}, {s}) ¦ np.{unary}({s}) ¦ np.clip({s}, -1, {s})
{i} in (0, 2, 3) ¦ {i} not in range({i}) ¦ ({s}, {s}) ¦ ({i}, {i}) {cmp} ({i}, {i}) ¦ {t}[{i}]
PRICES[{i} % 4] ¦ PRICES.get({i}, {s}) ¦ MOVES[{i}] ¦ BODY.mass * {s} ¦ blend({s}, {s}, share={s})
(lambda p, q=2: p * q + {s})({s})
""")

ARRAYS = _templates("""
{a} {op} {x} ¦ {a} {op} {a} ¦ {s} {op} {a} ¦ {a} {op} {n} ¦ {a} {cmp} {x} ¦ {a} {cmp} {x} ¦ -{a}
{k} {bit} {k} ¦ {j} {bit} {i} ¦ ~{k} ¦ ~{j} ¦ {a} ** {count} ¦ {j} << {count} ¦ abs({a})
np.{unary}({a}) ¦ np.{smooth}({a}) ¦ np.{binary}({a}, {x}) ¦ np.sqrt(np.abs({a})) ¦ np.round({a})
np.clip({a}, {s}, {s}) ¦ np.where({k}, {x}, {x}) ¦ {a}.astype({dtype}) ¦ {a}.copy()
{a}.{reduce}() ¦ np.{reduce}({a}, axis={axis}) ¦ {m}.{reduce}(axis={axis}, keepdims=True)
np.cumsum({a}) ¦ {m}.cumsum(axis={axis}) ¦ np.cumprod({v}) ¦ np.diff({a}) ¦ np.count_nonzero({a})
np.median({a}) ¦ np.var({a}) ¦ np.array_equal({a}, {a}) ¦ np.isin({j}, {n}) ¦ {s} in {a}
{a} @ {a} ¦ np.dot({v}, {v}) ¦ np.outer({v}, {v}) ¦ np.cross({v}, {v}) ¦ np.trace({m})
np.diag({a})
np.linalg.norm({a}) ¦ np.linalg.norm({m}, axis={axis}) ¦ np.linalg.solve(SPRINGS, {v})
np.linalg.inv(SPRINGS + np.diag(np.abs({v}))) ¦ np.triu({m}) ¦ {v}[:, None] {op} {v}
np.array([{s}, {s}, {s}]) ¦ np.array([[{s}, {s}], [{s}, {s}]]) ¦ np.array({n}, dtype={dtype})
np.zeros({count}, {dtype}) ¦ np.ones_like({a}) ¦ np.full(3, {s}) ¦ np.full_like({a}, {s})
np.arange({i}) ¦ np.linspace({s}, {s}, 3) ¦ np.eye(4)[{i}] ¦ np.zeros({i} % 3 + 1)
np.{join}([{a}, {a}]) ¦ np.append({a}, {x}) ¦ np.r_[{s}, {v}] ¦ np.split({v}, [{count}])[{small}]
np.roll({a}, {i}) ¦ np.roll({m}, {small}, axis={axis}) ¦ np.rot90({m}, {i}) ¦ np.flip({a}, {axis})
np.tile({v}, 2) ¦ np.repeat({v}, {count}) ¦ np.pad({a}, 1) ¦ np.delete({v}, {i})
np.sort({a}) ¦ np.argsort({a}, kind="stable") ¦ np.unique({j}) ¦ np.bincount({j} % 4, minlength=4)
np.searchsorted(np.sort({v}), {s}) ¦ np.argwhere({k}) ¦ np.flatnonzero({a})
np.nonzero({a})[{axis}]
{a}[{k}] ¦ {A}[{A} {cmp} {s}] ¦ {a}[{j}] ¦ {V}[{j} % len({V})] ¦ {a}[[{small}, {i}]]
{m}[{j} % 2, {small}] ¦ {m}[({i}, {i})] ¦ np.unravel_index({M}.argmax(), {M}.shape)
{a}[{i}] ¦ {m}[{i}, {i}] ¦ {a}.flat[{i}] ¦ {a}.flatten() ¦ len({a}) ¦ {a}.size ¦ {a}.shape[{axis}]
""")

VIEWS = _templates("""
{A} ¦ {A} ¦ {A}[{slice}] ¦ {A}[{slice}] ¦ {A}[{i}:] ¦ {A}[:{i}] ¦ {V}[{I}:{I} + 2] ¦ {M}[{i}]
{M}[:, {i}] ¦ {M}[{slice}, {slice}] ¦ {A}[..., {small}] ¦ {A}.T ¦ {A}.ravel() ¦ {A}.reshape(-1, 2)
{V}[None] ¦ np.asarray({A}) ¦ np.flip({A}) ¦ np.rot90({M}) ¦ {a} if {b} else {a}
""")

LISTS = _templates("""
[{s}, {s}] ¦ [{i}, {i}, {i}] ¦ [{s}] * {count} ¦ [0] * {i} ¦ list({v}) ¦ {v}.tolist() ¦ {L}
{l} + {l}
[e {op} {s} for e in {n}] ¦ [e for e in {n} if e {cmp} {s}] ¦ list(range({i})) ¦ [*{n}, {s}]
[p * q for p, q in zip({n}, {n})] ¦ [p for p, e in enumerate({n}) if e > 0] ¦ list(reversed({l}))
[p - q for p in range({count}) for q in range({i} % 3)] ¦ sorted({n}) ¦ sorted({n}, key=abs)
sorted({l}, reverse=True) ¦ {l}[{slice}] ¦ {l}[{i}] ¦ len({l}) ¦ sum({n}) ¦ max({n}) ¦ bool({l})
min({l}, default={s}) ¦ max({n}, key=lambda e: abs(e - {s})) ¦ sum(e * e for e in {n}) ¦ {s} in {l}
any(e {cmp} {s} for e in {n}) ¦ all({n}) ¦ {l}.count({s}) ¦ {l}.index({s}) ¦ {l} == {l}
np.array({l}) ¦ {L}.pop() ¦ {L}.pop({i}) ¦ next((e for e in {n} if e > {s}), {s})
""")

LIBRARY = _templates("""
np.interp({s}, [0, 1, 2], {v}) ¦ np.digitize({a}, [-1, 0, 2]) ¦ np.polyval({v}, {s}) ¦ np.ptp({a})
np.convolve({v}, [1, 2, 1], mode="same") ¦ np.percentile({v}, 25) ¦ np.average({v}, weights={v})
np.select([{k}, {k}], [{x}, {x}], 3) ¦ np.take({a}, {j} % 3) ¦ np.insert({v}, {i}, {s})
np.take_along_axis({M}, {M}.argmax(axis=1)[:, None], 1) ¦ np.meshgrid({v}, {v})[{axis}]
np.mgrid[:2, :3][0] + {s} ¦ {m}[np.ix_([0, 2], [1, 2])] ¦ np.ravel_multi_index(({i} % 3, 1), (3, 3))
np.maximum.accumulate({v}) ¦ np.add.reduce({a}) ¦ np.logical_and.reduce({k})
np.subtract.outer({v}, {v}) ¦ np.tensordot({m}, {v}, 1) ¦ np.inner({v}, {v})
np.einsum("ij,ij->i", {M}, {M}) ¦ np.vdot({v}, {v}) ¦ np.linalg.det({m})
np.linalg.matrix_power({m}, 2) ¦ np.linalg.norm({v}, ord=1) ¦ np.tril({m}, -1)
np.linalg.norm({v}, np.inf) ¦ np.linalg.pinv(SPRINGS[:2] + np.abs({v})) ¦ np.fliplr({m})
np.flipud({m}) ¦ np.linalg.eigvalsh(SPRINGS * {s}) ¦ np.swapaxes({m}, 0, 1)
np.moveaxis({m}[None], 0, -1) ¦ np.expand_dims({v}, 0) ¦ np.squeeze({v}[None]) ¦ np.atleast_2d({v})
np.broadcast_to({v}, (2, 3)) ¦ np.dstack([{M}, {M}]) ¦ np.array_split({v}, 2)[0]
np.hsplit({m}, 2)[1] ¦ np.resize({v}, 5) ¦ np.pad({v}, (1, 2), mode="edge")
np.pad({m}, 1, mode="wrap") ¦ np.roll({m}, ({i}, 1), axis=(0, 1)) ¦ np.kron({m}, np.ones((2, 1)))
{m}.repeat(2, axis={axis}) ¦ np.trapezoid({v}) ¦ np.isclose({a}, {x}) ¦ np.allclose({a}, {s})
np.nan_to_num({a}) ¦ np.heaviside({a}, 0.5) ¦ np.nanmean(np.where({V} > 2, np.nan, {V}))
np.nanmax({v}) ¦ np.logaddexp({a}, 0) ¦ np.mod({a}, 3) ¦ np.power({a}, 2) ¦ np.floor_divide({a}, 2)
np.degrees({a}) ¦ np.arcsin(np.clip({a}, -1, 1)) ¦ np.log10(1 + abs({a})) ¦ np.exp2({a})
np.gcd({j}, 6) ¦ np.round({a}, 1) ¦ np.sum({m}, axis=(0, 1)) ¦ np.sum({V}, where={V} > 0)
np.max({V}[{V} > 0], initial=0) ¦ np.std({v}, ddof=1) ¦ np.sum({l}) ¦ np.partition({v}, 1)[1]
{V}[np.argpartition({V}, 1)[1]] ¦ np.lexsort(({V}, -{V})) ¦ np.argmax({l})
np.unique({j}, return_counts=True)[1] ¦ np.setdiff1d(np.arange(4), {j}) ¦ np.intersect1d({j}, {j})
np.histogram({v}, bins=3, range=(-3, 3))[0] ¦ np.bincount({J} % 3, weights={J})
np.triu_indices(3, 1)[0] + {i} ¦ {m}[np.triu_indices(3)] ¦ np.array(np.where({k})).T
{m}.diagonal() ¦ np.fromiter((e + 1 for e in {v}), float) ¦ np.apply_along_axis(np.sum, 0, {m})
{a}.item(0) ¦ np.lib.stride_tricks.sliding_window_view({v}, 2).sum(1) ¦ np.compress({V} > 0, {V})
{a}.ndim ¦ np.empty_like({a}).shape ¦ np.asarray({l}).reshape(-1, 1) ¦ np.tile({v}, (2, 1))
np.delete({m}, {i}, 0) ¦ np.repeat({V}[:2], [1, 2]) ¦ np.cumsum({v}[::-1])[::-1] ¦ np.float32({v})
{m}.tolist()[{i}][0] ¦ np.abs(complex({s}, {s})) ¦ np.angle({s} + 1j * {s})
np.finfo(float).eps * {s} ¦ np.isscalar({x}) ¦ len(set({n})) ¦ len({{i}, {i}, 1}) ¦ {i} in {{i}, 2}
sorted(set({l})) ¦ len(set({l}) & {0, 1}) ¦ {"a": {s}, "b": {s}}["b"] ¦ {0: {s}, 1: {s}}[{i} % 2]
sum({e: e * {s} for e in range(3)}.values()) ¦ max(PRICES, key=PRICES.get) + {i}
sum(p * q * {s} for p, q in PRICES.items()) ¦ {i} in PRICES ¦ MOVES.index(({i} % 2, 1 - {i} % 2))
({i}, {i}) in MOVES ¦ BODY._replace(mass={s}).mass ¦ Body({s})[0] ¦ list(map(abs, {n}))
list(filter(None, {n})) ¦ list(zip(*[{V}, {V}]))[1] ¦ sum([{l}, {l}], [])
list(itertools.accumulate({n})) ¦ [p - q for p, q in itertools.combinations({v}, 2)]
math.prod({n}) ¦ [p - q for p, q in itertools.pairwise({n})] ¦ list(itertools.chain({l}, {n}))
math.fsum({n}) ¦ list(collections.deque({l}, maxlen=2)) ¦ collections.Counter({l})[{i}]
heapq.nsmallest(2, {n}) ¦ bisect.bisect([0, 1, 2], {s}) ¦ functools.partial(blend, {s})({s})
math.isclose({s}, {s}) ¦ math.gcd({i}, 4) ¦ math.comb(4, {i} % 4) ¦ math.erf({s})
math.radians({s}) ¦ math.fmod({s}, 2) ¦ math.modf({s}) ¦ math.remainder({s}, 2)
math.isqrt(abs({i})) ¦ pow({i}, 3, 5) ¦ int({i}).bit_length() ¦ int({i}).bit_count()
float({s}).is_integer() ¦ "ab.#"[{i}] == "#" ¦ ord("abcd"[{i}]) ¦ ("up" if {b} else "down") == "up"
isinstance({s}, float) ¦ (None if {b} else {s}) is None ¦ (w := {s}) + w
min(range(3), key=lambda e: {v}[e]) ¦ sum(evens({i})) ¦ depth({i} % 4) ¦ guarded({v}, {i})
matched({i}) ¦ Counter({s}).add({s}).total ¦ copy.deepcopy({l})
""")

SCALAR_CHANGES = _templates("""
{S} = {s} ¦ {S} {op}= {s} ¦ {S} {op}= {s} ¦ {I} {bit}= {i} ¦ {S}, {I} = {I}, {S} ¦ {B} = not {B}
assert {s} {cmp} {s} or {b}
""")

ARRAY_CHANGES = _templates("""
{A} {op}= {x} ¦ {A} {op}= {a} ¦ {A} = {A} {op} {x} ¦ {A} = {a} ¦ {A} += {A}[::-1] ¦ {M} -= {M}[0]
{A}[{i}] = {x} ¦ {A}[{i}] {op}= {x} ¦ {M}[{i}, {i}] = {s} ¦ {M}[:, {i}] {op}= {x} ¦ {M} += {M}.T
{A}[{slice}] = {x} ¦ {A}[{slice}] {op}= {A}[{slice}] ¦ {A}[1:] = {A}[:-1] ¦ {A}[{i}:] = {s}
{A}[{A} {cmp} {s}] = {s} ¦ {A}[{k}] {op}= {s} ¦ {V}[{j} % len({V})] += 1
{V}[[{i}, {i}]] = {s}, {s}
{A}[0], {A}[-1] = {A}[-1], {A}[0] ¦ {A}[[0, 1]] = {A}[[1, 0]] ¦ {A}.fill({s}) ¦ {A}.sort()
{A}.flat[{i}] = {s} ¦ {K} {bit}= {k} ¦ np.clip({A}, -1, 2, out={A}) ¦ np.fill_diagonal({M}, {s})
bump({A}, {i}) ¦ {S}, *_ = {v} ¦ for row in {M}: ;     row {op}= {s}
""")

LIST_CHANGES = _templates("""
{L}.append({s}) ¦ {L}.append({i}) ¦ {L}.extend({n}) ¦ {L} += [{s}] ¦ {L} = {L} + [{s}] ¦ {L} = {l}
{L}.insert({i}, {s}) ¦ {L}[{i}] = {s} ¦ {L}[{i}] {op}= {s} ¦ {L}.reverse() ¦ {L}.sort()
{L}.clear()
{L}.remove({s}) ¦ del {L}[{i}] ¦ if {L}: ;     {S} = {L}.pop(0)
""")

# `{body}` is a change, or another block. In it, `{name}` is one more value to draw on.
BLOCKS = _templates("""
if {b}: ;     {body} ¦ if {s} {cmp} {s}: ;     {body} ;     {body} ; else: ;     {body}
if {b} and {b}: ;     {body} ; elif {s}: ;     {body} ¦ if {b} and {b}: ;     return 1.0, False
for {name} in range({count}): ;     {body} ;     {body} ¦ for {name} in range({i} % 5): ;     {body}
for {name} in range({i} % 4, -1, -1): ;     if {b}: ;         continue ;     {body}
for {name} in tuple({v}): ;     {body} ;     if {name} > {s}: ;         break ; else: ;     {body}
for {name} in {v}: ;     {body}
{name} = 0 ; while {name} < 4 and {s} {cmp} {s}: ;     {name} += 1 ;     {body}
""")

# What a rule of each family is made of: its expressions, and its statements.
FAMILIES = {
    "scalars": (SCALARS, SCALAR_CHANGES),
    "arrays": (ARRAYS, ARRAY_CHANGES),
    "aliases": (VIEWS, ARRAY_CHANGES),
    "lists": (LISTS, LIST_CHANGES),
    "library": (LIBRARY, ARRAY_CHANGES + LIST_CHANGES),
    "everything": (SCALARS + ARRAYS + VIEWS + LISTS, SCALAR_CHANGES + ARRAY_CHANGES + LIST_CHANGES),
}
