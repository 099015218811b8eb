"""How to call each of NumPy's functions that lib/numpy implements, apart from linear algebra."""

import numpy as np
from compiler.numpy_calls.checking import COMMON, entry, flag
from compiler.numpy_calls.drawing import (
    DTYPES,
    FLOATS,
    INTEGERS,
    Code,
    anything,
    ascending,
    between,
    moderate,
    tame,
)

from batchsim.compiler import pipeline  # noqa: F401  (It fills the registry.)
from batchsim.compiler.lib.registry import implementation_of
from batchsim.compiler.values.arithmetic import is_compiled


def like(ndim=None, least=0, dtypes=DTYPES, **options):
    """The generator of something like an array, with these numbers of axes."""
    return lambda d: d.array(
        d.shape(least=least) if ndim is None else d.shape(ndim, least), dtypes, **options
    )


def real(ndim=None, least=0, **options):
    """Like `like`, for a method, or for a function that takes only an ndarray."""
    return like(ndim, least, only_array=True, **options)


def beside(dtypes=DTYPES, values=None):
    """The generator of an array that broadcasts to the first."""
    return lambda d: d.array(d.broadcastable(d.first.shape), dtypes, values)


def alike(d):
    """Of the first's shape, and mostly of its dtype."""
    return d.array(d.first.shape, [d.first.dtype] if not d.chance(0.3) else DTYPES)


def small(low, high):
    return lambda d: d.integer(low, high)


def among(*options):
    return lambda d: d.one_of(*options)


def number(d):
    return d.number()


def axis(d):
    return d.axis()


def axes(d):
    return d.one_of(lambda: d.axis(), lambda: d.axis(), lambda: d.axes(), None)


def shape(d):
    return d.one_of(lambda: d.shape(), lambda: list(d.shape()), lambda: d.integer(-1, 4))


def with_methods(names, *required, first=(), **options):
    """Entries for functions and for the methods of the same names. `first` is passed to `like`."""
    found = []
    for name in names.split():
        found += entry(f"np.{name}", like(*first), *required, **options)
        if callable(getattr(np.ndarray, name, None)):
            found += entry(f"np.ndarray.{name}", real(*first), *required, **options)
    return found


_PYTHON_HOLDS = [name for name in DTYPES if name != "uint64"]  # In a rule, it has 64 bits.
SOME_AXES, MATRICES = (2, 1, 1, 2, 3), (2, 2, 2, 3, 1)
_INDICES = ("int64", "int64", "int64", "int32", "int8", "uint8", "uint64", "bool")


def indices(ndim=(1, 0, 0, 1, 2), spare=0):
    """Into the first's shortest axis, or up to `spare` beyond it."""

    def generator(d):
        size = min(d.first.shape, default=1) + (spare if d.chance(0.5) else 0)
        return d.array(d.shape(ndim), _INDICES, between(-size, size - 1))

    return generator


# Ufuncs and their methods.

_ROUNDED = "exp log sin cos tan cbrt hypot power deg rad"
_EXTREMES = ("minimum", "maximum", "fmin", "fmax")
UFUNCS = sorted(
    {
        found.__name__
        for found in vars(np).values()
        if isinstance(found, np.ufunc) and not found.signature
        if is_compiled(found) or implementation_of(found)
    }
)


def _comparison_mask(d):
    """NumPy crashes if a mask comes with one of Python's integers that the array cannot hold."""
    has_integer = any(not x.ndim and x.dtype == int for x in d.args)
    return has_integer or COMMON["where"](d)


def _ufunc(name):
    ufunc = getattr(np, name)
    has_floats = any(kinds.startswith("d") for kinds in ufunc.types)
    dtypes = DTYPES if has_floats else (*INTEGERS, "bool")
    options = {
        "tolerance": 8 * any(part in name for part in _ROUNDED.split()),
        "signed_zeros": name not in _EXTREMES,  # NumPy's own choice depends on the processor.
        "dtype": COMMON["dtype"],
        "signature": among("d" * ufunc.nin + "->" + "d" * ufunc.nout),
    }
    if "equal" in name or name in ("less", "greater"):
        options["where"] = _comparison_mask
    second = beside(INTEGERS if name == "ldexp" else dtypes)
    return entry(f"np.{name}", *[like(dtypes=dtypes), second][: ufunc.nin], **options)


def _safe_type(d):
    """What NaN or a negative float becomes as an integer depends on the processor."""
    return d.dtype(FLOATS if d.first.dtype.kind == "f" else DTYPES)


def _ufunc_methods(name):
    dtypes = (*INTEGERS, "bool") if name in ("bitwise_xor", "gcd") else DTYPES
    options = {"values": tame, "tolerance": 16}
    reducing = options | {"axis": axes, "initial": number, "keepdims": flag}
    reducing |= {"dtype": _safe_type, "out": COMMON["out"], "where": COMMON["where"]}
    accumulating = options | {"axis": axis, "dtype": _safe_type, "out": COMMON["out"]}
    target = real(SOME_AXES, 1, dtypes=[x for x in dtypes if not x.startswith("u")])
    return [
        *entry(f"np.{name}.reduce", like(dtypes=dtypes), **reducing),
        *entry(f"np.{name}.accumulate", like(SOME_AXES, dtypes=dtypes), **accumulating),
        *entry(f"np.{name}.outer", *[like((1, 0, 2), dtypes=dtypes)] * 2, **options),
        *entry(
            f"np.{name}.at",
            target,
            indices(),
            lambda d: d.number(dtypes),
            **options | {"values": moderate},
        ),
    ]


_WITH_METHODS = "add multiply subtract maximum logical_and bitwise_xor gcd logaddexp"
_OPERATORS = "+ - * / // % ** & | ^ << >> < <= == != > >="
ELEMENTWISE = [
    *(found for name in UFUNCS for found in _ufunc(name)),
    *(found for name in _WITH_METHODS.split() for found in _ufunc_methods(name)),
]
for _sign in _OPERATORS.split():
    _dtypes = (*INTEGERS, "bool") if _sign in ("&", "|", "^", "<<", ">>") else DTYPES
    _both = real(dtypes=_dtypes), beside(_dtypes)
    _options = {"tolerance": 8 * (_sign == "**")}
    ELEMENTWISE += entry(f"None:a{_sign}b", *_both, spelling=f"{{0}} {_sign} {{1}}", **_options)
    ELEMENTWISE += entry(f"None:b{_sign}a", *_both, spelling=f"{{1}} {_sign} {{0}}", **_options)


def _bound(d):
    return d.one_of(lambda: beside()(d), lambda: d.integer(-300, 300, 0.7), None)


_CLIPPING = {"signed_zeros": False, "dtype": COMMON["dtype"], "casting": COMMON["casting"]}
_CLOSENESS = {"rtol": among(0.5, 0), "atol": beside(FLOATS, moderate), "equal_nan": flag}
ELEMENTWISE += [
    *entry("np.where", like(dtypes=("bool", *DTYPES)), beside(), beside()),
    *entry("np.where:alone", like(), spelling="np.where({0})"),
    *entry("np.clip", like(), _bound, _bound, min=_bound, max=_bound, **_CLIPPING),
    *entry("np.clip:named", like(), _bound, spelling="np.clip({0}, None, {1})", signed_zeros=False),
    *entry("np.ndarray.clip", real(), _bound, max=_bound, **_CLIPPING),
    *with_methods("round around", decimals=small(-2, 3)),
    *entry("np.isclose np.allclose", like(), beside(), **_CLOSENESS),
    *entry(
        "np.array_equal",
        like(),
        lambda d: d.one_of(d.first, lambda: alike(d), lambda: d.array()),
        equal_nan=flag,
    ),
    *entry("np.nan_to_num", like(), nan=number, posinf=number, neginf=number),
    *entry(
        "np.select",
        lambda d: [first := d.array(None, ["bool"]), d.array(first.shape, ["bool"])],
        lambda d: [beside()(d), beside()(d)],
        default=number,
    ),
    *entry("np.sinc", like(), values=tame, tolerance=16),
    *entry("np.fix np.isposinf np.isneginf np.real", like()),
    *entry("np.imag", like(), compared="np.copy({}, 'C')"),
    *entry("np.ndarray.conj np.ndarray.conjugate", real()),
    *entry("np.copyto", real(), beside()),
    *entry(
        "np.vectorize",
        like(SOME_AXES),
        beside(),
        among(None, [Code("float")], [Code("np.int32")]),
        spelling="np.vectorize(lambda a, b: a * 2 + b, otypes={2})({0}, {1})",
        values=moderate,
    ),
]

# Reductions.

_REDUCING = {name: COMMON[name] for name in ("out", "keepdims", "where")} | {"axis": axes}
_ADDING = {"values": tame, "tolerance": 32}
_MEAN_TYPE = lambda d: d.dtype(FLOATS)  # noqa: E731
_SPREAD = {
    "dtype": _MEAN_TYPE,
    "ddof": among(1, 2, 0.5),
    "correction": among(1),
    "mean": lambda d: d.number(FLOATS),
    "values": tame,
    "tolerance": 64,
}


def _weights(d):
    return d.one_of(lambda: d.array(d.first.shape), lambda: d.array(d.first.shape[-1:]))


def _share(top):
    def values(rng, dtype, count):
        return rng.choice([0, 0.1, 0.25, 0.5, 0.5, 0.7, 0.75, 1, 1, rng.random()], count) * top

    return lambda d: d.array(d.shape((0, 0, 1, 1, 2), 1), (*FLOATS * 3, "int64"), values)


_QUANTILES = {
    "axis": axes,
    "overwrite_input": among(False),
    "method": among("linear", "lower", "higher", "nearest", "midpoint", "hazen"),
    "interpolation": among(None),
    "weights": _weights,
    "values": tame,
    "tolerance": 8,
}
REDUCTIONS = [
    *with_methods("sum prod nansum", initial=number, dtype=_safe_type, **_REDUCING, **_ADDING),
    *with_methods("min amin max amax", initial=number, signed_zeros=False, **_REDUCING),
    *with_methods("nanmin nanmax", initial=number, signed_zeros=False, **_REDUCING),
    *with_methods("any all", **_REDUCING),
    *with_methods("argmin argmax"),
    *with_methods("count_nonzero ptp", axis=axes, signed_zeros=False),
    *with_methods("mean nanmean", dtype=_MEAN_TYPE, **_REDUCING, **_ADDING),
    *entry(
        "np.mean:whole",
        like(least=1),
        axes,
        lambda d: d.dtype(("int64", "int32", "int16")),
        values=moderate,
        where=among(True),
    ),
    *with_methods("var std", **_REDUCING, **_SPREAD),
    *with_methods("average", axis=axes, weights=_weights, returned=flag, **_ADDING),
    *with_methods("cumsum cumprod", dtype=_safe_type),
    *entry(
        "np.diff",
        like(SOME_AXES),
        n=small(0, 3),
        axis=axis,
        prepend=lambda d: d.one_of(lambda: d.number(), lambda: alike(d)),
        append=lambda d: d.one_of(lambda: d.number(), lambda: alike(d)),
    ),
    *entry(
        "np.apply_along_axis",
        like(SOME_AXES),
        axis,
        among(*map(Code, ["np.max", "np.sort", "lambda r: r[:1] > r[:, None]"])),
        spelling="np.apply_along_axis({2}, {1}, {0})",
        signed_zeros=False,
    ),
    *entry("np.gradient", like(SOME_AXES, 2), axis=axes, edge_order=among(1, 2), **_ADDING),
    *entry(
        "np.gradient:spaced", like(SOME_AXES), number, axis=axes, edge_order=among(1), **_ADDING
    ),
    *entry("np.trapezoid", like(SOME_AXES), x=_weights, dx=number, axis=axis, **_ADDING),
    *entry("np.median", like(), axis=axes, overwrite_input=among(False), signed_zeros=False),
    *entry("np.quantile", like(least=1), _share(1), **_QUANTILES),
    *entry("np.percentile", like(least=1), _share(100), **_QUANTILES),
]

# Making arrays.

_NESTED = lambda d: d.one_of(  # noqa: E731
    lambda: d.array(), lambda: d.array(), lambda: [first := d.array(), d.array(first.shape)]
)
_TWO_ORDERS = among("C", "F")
_ZEROED = "(lambda a: (a.fill(0), a)[1])({})"
_TYPE = lambda d: d.dtype()  # noqa: E731
_REAL = lambda d: d.number(values=moderate)  # noqa: E731
CONSTRUCTION = [
    *entry("np.array", _NESTED, ndmin=among(1, 2, 3), ndmax=among(0, 3)),
    *entry("np.asarray np.asanyarray np.ascontiguousarray np.asfortranarray np.copy", _NESTED),
    *entry("np.ndarray.copy np.ndarray.flatten", real()),
    *entry("np.ndarray.tolist", real(dtypes=_PYTHON_HOLDS)),
    *entry("np.astype np.ndarray.astype", real(), _TYPE, copy=flag),
    *entry("np.zeros np.ones", shape, order=_TWO_ORDERS),
    *entry("np.empty", shape, order=_TWO_ORDERS, compared=_ZEROED),
    *entry("np.full", shape, number, order=_TWO_ORDERS),
    *entry("np.zeros_like np.ones_like", like(), shape=shape),
    *entry("np.empty_like", like(), shape=shape, compared=_ZEROED),
    *entry("np.full_like", like(), beside(), shape=shape),
    *entry("np.shape np.ndim np.isscalar", like()),
    *entry("np.size", like(), axis=axes),
    *entry("np.result_type", real(), lambda d: d.one_of(lambda: d.number(), lambda: d.dtype())),
    *entry("np.broadcast_shapes", lambda d: d.shape(1), lambda d: d.broadcastable(d.args[0])),
    *entry("np.arange", _REAL, stop=_REAL, step=_REAL),
    *entry(
        "np.linspace",
        like((0, 0, 0, 1)),
        beside(),
        num=small(-1, 6),
        endpoint=flag,
        retstep=flag,
        axis=among(0, -1),
        values=tame,
    ),
    *entry("np.eye", small(0, 4), M=small(0, 4), k=small(-3, 3), order=_TWO_ORDERS),
    *entry("np.identity", small(0, 4)),
    *entry("np.fromiter", like(1), _TYPE, count=small(-1, 3), values=moderate),
    *entry("np.meshgrid", like(1), like((1, 0, 2)), copy=flag, sparse=flag, indexing=among("ij")),
    *entry("None:r_", like((1, 0)), like((1, 0)), spelling="np.r_[{0}, {1}]"),
    *entry("None:r_:", small(0, 2), small(0, 5), among(1, 2, 3j), spelling="np.r_[{0}:{1}:{2}]"),
    *entry("None:c_", like((1, 0, 2)), alike, spelling="np.c_[{0}, {1}]"),
]

# Views and subscripts.


def _new_shape(d):
    lengths = list(d.first.shape)
    d.shuffle(lengths)
    if lengths and d.chance(0.5):
        lengths[d.randrange(len(lengths))] = -1
    return d.one_of(tuple(lengths), -1, (-1, 2), (1, -1), [*lengths, 1], d.first.size)


def _permutation(d):
    return tuple(d.sample(range(d.first.ndim), d.first.ndim))


def _key(d):
    """A subscript of the first argument."""

    def part(length):
        ends = [d.one_of(None, lambda: d.integer(-4, 4)) for _ in range(2)]
        return d.one_of(
            lambda: d.integer(-length, length - 1),
            Code(f"slice({ends[0]}, {ends[1]}, {d.one_of(None, None, 2, -1)})"),
            slice(None),
            lambda: d.array(d.one_of((2,), (2, 1), (1,)), _INDICES[:-1], between(-1, length - 1)),
            lambda: d.array((length,), ["bool"]),
        )

    if d.chance(0.1):
        return d.array(d.first.shape, ["bool"], only_array=True)
    parts = [part(length) for length in d.first.shape[: d.randint(1, 3)]]
    for extra in (None, Code("...")):
        if d.chance(0.15):
            parts.insert(d.randint(0, len(parts)), extra)
    return tuple(parts)


_PROPERTIES = "shape ndim size dtype itemsize nbytes T mT real"
VIEWS = [
    *with_methods("reshape", _new_shape, order=COMMON["order"], copy=COMMON["copy"]),
    *with_methods("ravel"),
    *entry("np.transpose np.permute_dims", like(), axes=_permutation),
    *entry("np.ndarray.transpose", real(), lambda d: d.one_of(_permutation(d), None)),
    *entry("np.moveaxis", real(), axis, axis),
    *with_methods("swapaxes", axis, axis),
    *entry("np.rollaxis", real(), axis, start=axis),
    *with_methods("squeeze", axis=axes),
    *entry("np.expand_dims", like(), lambda d: d.one_of(0, -1, (0, 2), 4)),
    *entry("np.matrix_transpose np.fliplr np.flipud", like(MATRICES)),
    *entry("np.atleast_1d np.atleast_2d np.atleast_3d", like()),
    *entry("np.atleast_1d:two np.atleast_2d:two np.broadcast_arrays", like(), beside()),
    *entry("np.broadcast_to", like(), lambda d: (*d.shape((1, 0)), *d.first.shape)),
    *entry("np.flip", like(), axis=axes),
    *entry(
        "np.lib.stride_tricks.sliding_window_view",
        like((1, 1, 2)),
        lambda d: d.one_of(2, 1, (2, 1), lambda: d.integer(0, 3, 1)),
        axis=lambda d: d.one_of(lambda: d.axis(), (0, 0), (1, 0)),
        writeable=flag,
    ),
    *with_methods("diagonal", first=[MATRICES], offset=small(-3, 3), axis1=axis, axis2=axis),
    *entry("np.rot90", like(MATRICES), k=small(-2, 5), axes=lambda d: (d.axis(), d.axis())),
    *entry("np.ndarray.view", real(), dtype=_TYPE, type=among(Code("np.ndarray"))),
    *entry("np.ndarray.item", real(least=1, dtypes=_PYTHON_HOLDS), among(0, -1, 5, (0, 1))),
    *entry("np.ndarray.item:only", real(0, dtypes=_PYTHON_HOLDS), spelling="{0}.item()"),
    *entry("np.ndarray.fill", real(), number),
    *with_methods("argwhere nonzero flatnonzero"),
    *entry("None:get", real(SOME_AXES), _key, spelling="{0}[{1}]"),
    *entry("None:set", real(SOME_AXES), _key, _REAL, spelling="put({0}, {1}, {2})"),
    *entry("None:swap", real(SOME_AXES), _key, spelling="put({0}, {1}, np.flip({0})[{1}])"),
    *entry(
        "None:spread",
        real(),
        lambda d: d.one_of(lambda: beside()(d), lambda: d.array()),
        spelling="put({0}, ..., {1})",
        values=moderate,
    ),
    *entry("np.ndarray.flat", real(), indices(spare=2), spelling="{0}.flat[{1}]"),
    *entry(
        "np.ndarray.flat:set",
        real(),
        indices(),
        like((0, 0, 1)),
        spelling="put({0}.flat, {1}, {2})",
    ),
    *entry("np.ndarray.imag", real(), spelling="{0}.imag.copy()"),
    *entry("np.ndarray.flat:loop", real(), spelling="[x for x in {0}.flat]"),
    *entry("np.ndindex", lambda d: d.shape((2, 1)), spelling="list(np.ndindex({0}))"),
    *entry("np.ndenumerate", like((2, 1)), spelling="list(np.ndenumerate({0}))"),
]
for _name in _PROPERTIES.split():
    VIEWS += entry(f"np.ndarray.{_name}", real(), spelling=f"{{0}}.{_name}")
_C_TYPES = ("longlong", "ulonglong", "intc", "uintc")  # Some are classes of their own, by system.
for _name in (*dict.fromkeys(DTYPES), *_C_TYPES, "complex64", "complex128"):
    _imag = {"imag": lambda d: d.number(FLOATS)} if _name.startswith("complex") else {}
    CONSTRUCTION += entry(f"np.{_name}", like((0, 0, 1), dtypes=("int8", *DTYPES)), **_imag)

# Joining and rearranging.


def _several(ndim=SOME_AXES):
    def generator(d):
        first = d.array(d.shape(ndim))
        dtypes = DTYPES if d.chance(0.5) else [first.dtype]
        rest = [d.array(None if d.chance(0.1) else first.shape, dtypes) for _ in range(2)]
        return d.one_of(list, tuple)([first, *rest[: d.randint(0, 2)]])

    return generator


def _cuts(d):
    return d.one_of([1], 2, 1, 3, 0, [d.integer(-2, 2), d.integer(0, 6)])


def _along(d):
    ndim = d.first.ndim if d.keywords.get("axis", 0) is not None else 1
    lengths = [*d.first.shape[: ndim - 1], d.length()]
    return d.array(lengths, _INDICES[:-1], between(-1, min(d.first.shape) - 1), only_array=True)


def _places(d):
    return d.one_of(lambda: indices((0, 0, 1))(d), lambda: indices(0, 1)(d), slice(1, None, 2))


_MODE = among("wrap", "clip", "raise")
_WIDTHS = lambda d: d.one_of(  # noqa: E731
    lambda: d.integer(0, 3), lambda: (d.integer(0, 2), d.integer(0, 4)), [(1, 0), (0, 2)], -1
)
_COUNTS = lambda d: d.array(d.shape((1, 0, 2)), _INDICES[:-1], between(0, 3))  # noqa: E731
REARRANGING = [
    *entry("np.concatenate np.concat", _several()),
    *entry("np.stack", _several((1, 0, 2)), axis=lambda d: d.axis(d.first.ndim + 1)),
    *entry("np.hstack np.vstack np.dstack np.column_stack", _several((1, 0, 1, 2, 2, 3))),
    *entry(
        "np.block",
        lambda d: d.one_of([[a := d.array(only_array=True), a], [a, a]], [a, a], [[a]], a),
    ),
    *entry("np.array_split np.split", real(SOME_AXES), _cuts, axis=axis),
    *entry("np.hsplit np.vsplit", real(SOME_AXES), _cuts),
    *entry("np.append", like(), alike),
    *entry(
        "np.roll",
        like(),
        lambda d: d.one_of(lambda: d.integer(-7, 7), lambda: (d.integer(-3, 3), 1)),
        axis=axes,
    ),
    *with_methods("take", indices(spare=3), mode=_MODE),
    *entry("np.take_along_axis", real(SOME_AXES), _along, among(-1, -1, 0, None)),
    *entry("np.put_along_axis", real(SOME_AXES), _along, _REAL, among(-1, -1, 0, None)),
    *entry("np.put np.ndarray.put", real(), indices(spare=3), like((1, 0, 2)), mode=_MODE),
    *entry("np.putmask", real(), lambda d: d.array(d.first.shape, ["bool"]), like((1, 0))),
    *with_methods(
        "repeat",
        lambda d: d.one_of(
            lambda: d.integer(0, 3), lambda: d.array(d.first.shape[-1:], _INDICES, between(0, 2))
        ),
    ),
    *entry("np.tile", like(), lambda d: d.one_of(2, lambda: d.integer(0, 2), d.shape((1, 2, 3)))),
    *entry(
        "np.choose np.ndarray.choose",
        lambda d: d.array(None, _INDICES, between(-d.chance(0.3), 1), only_array=True),
        lambda d: [beside()(d), beside()(d)],
        mode=_MODE,
        out=lambda d: Code(f"np.zeros({d.first.shape})"),  # NumPy writes beyond one with gaps.
    ),
    *entry("np.delete", like(), _places),
    *entry("np.insert", like(), _places, like((0, 0, 1), values=moderate)),
    *entry(
        "np.pad",
        like(SOME_AXES),
        _WIDTHS,
        mode=among("constant", "constant", "edge", "wrap", "reflect", "symmetric", "mean"),
        constant_values=lambda d: d.one_of(lambda: _REAL(d), (1, 2)),
        reflect_type=among("odd", "even"),
    ),
    *entry("np.diag np.diagflat np.tril np.triu", like((2, 1, 1, 2, 3)), k=small(-3, 3)),
    *entry("np.resize", like(), shape),
    *entry("np.fill_diagonal", real(MATRICES), like((0, 0, 1), values=moderate), wrap=flag),
    *entry("np.unravel_index", _COUNTS, lambda d: d.shape((2, 1, 3), 1), order=_TWO_ORDERS),
    *entry(
        "np.ravel_multi_index",
        lambda d: (first := _COUNTS(d), d.array(first.shape, _INDICES, between(-1, 3))),
        lambda d: (d.integer(4, 5), d.integer(3, 5)),
        mode=_MODE,
        order=_TWO_ORDERS,
    ),
    *entry("np.ix_", like(1, dtypes=_INDICES), like((1, 1, 1, 2), dtypes=_INDICES)),
    *entry("np.compress", like(1, dtypes=("bool", *DTYPES)), like(), axis=among(0, -1, None)),
    *entry("np.ndarray.compress", real(), like(1, dtypes=("bool", *DTYPES))),
    *entry("np.extract", like(), alike),
]

# Sorting and searching.


def _in_order(d):
    return d.array(d.shape(1, 1), values=ascending(moderate))


def _points(d):
    """That rise strictly, as `interp` needs."""
    return d.array(d.shape(1, 1), values=ascending(lambda rng, _, n: rng.permutation(n + 2)[:n]))


def _kth(d):
    return d.one_of(0, lambda: d.integer(-1, 2))


_SORTS = {"kind": among("stable", "quicksort", None), "order": among(None), "stable": flag}
_SORTS |= {"descending": flag, "signed_zeros": False}
_PARTITIONS = {"kind": among("introselect"), "order": among(None), "descending": flag}
_VECTOR = like((1, 1, 1, 0, 2))
_DISTINCT = lambda rng, dtype, count: rng.permutation(count + 3)[:count]  # noqa: E731
_NO_BOOLS = [name for name in DTYPES if name != "bool"]
SORTING = [
    *with_methods("sort", **_SORTS),
    *entry("np.argsort np.ndarray.argsort", real(dtypes=_NO_BOOLS), values=_DISTINCT, **_SORTS),
    *entry("np.argsort:ties", like(), axis, spelling="np.argsort({0}, {1}, kind='stable')"),
    *entry("np.lexsort", _several((1, 1, 1, 2)), axis=axis),
    *entry("np.partition", like(), _kth, compared="np.sort({}, None)", **_PARTITIONS),
    *entry(
        "np.ndarray.partition",
        real(1, 3),
        small(0, 2),
        spelling="{0}.partition({1}), {0}[{1}], {0}.sort()",
        signed_zeros=False,
    ),
    *entry(
        "np.argpartition np.ndarray.argpartition",
        real(),
        _kth,
        compared="np.sort({}, None)",
        **_PARTITIONS,
    ),
    *entry(
        "np.argpartition:kth",
        real(1, 3),
        small(0, 2),
        spelling="{0}[np.argpartition({0}, {1})[{1}]], np.partition({0}, {1})[{1}]",
        signed_zeros=False,
    ),
    *entry(
        "np.searchsorted np.ndarray.searchsorted",
        lambda d: d.array(d.shape(1), values=ascending(anything), only_array=True),
        like(),
        side=among("right", "left", "middle"),
        sorter=lambda d: Code(f"np.arange(len({d.first}))"),
    ),
    *entry(
        "np.digitize",
        like(),
        lambda d: d.one_of(
            *[lambda: _in_order(d)] * 2, lambda: d.array(d.shape(1), values=moderate), [3, 1, 1, 0]
        ),
        right=flag,
        values=tame,
    ),
    *entry(
        "np.histogram",
        like(),
        bins=lambda d: d.one_of(3, 10, lambda: d.integer(0, 7), lambda: _in_order(d), "auto"),
        range=lambda d: d.one_of((0, 1), (-0.4, 1.0), lambda: (_REAL(d), _REAL(d)), (2, 2)),
        density=flag,
        weights=lambda d: d.array(d.first.shape, values=between(-3, 9)),
        values=lambda rng, *rest: (moderate, moderate, tame)[rng.integers(3)](rng, *rest),
        signed_zeros=False,
    ),
    *entry(
        "np.interp",
        like(),
        _points,
        lambda d: d.array(d.args[1].shape),
        left=number,
        right=number,
        period=among(3.37, -2.53, 0),
        values=tame,
        tolerance=4,
    ),
    *entry(
        "np.unique",
        like(),
        **dict.fromkeys(["return_index", "return_inverse", "return_counts", "equal_nan"], flag),
        sorted=among(True),
        signed_zeros=False,
    ),
    *entry(
        "np.bincount",  # Of no items it gives integers, even with weights.
        lambda d: d.array(d.shape(1, 1), (*_INDICES, "float64"), between(-d.chance(0.1), 5)),
        weights=alike,
        minlength=small(-1, 8),
    ),
    *entry(
        "np.bincount:any",
        like(1, dtypes=_INDICES, values=between(0, 5)),
        spelling="np.bincount({0})",
    ),
    *entry(
        "np.isin",
        like(),
        like(),
        assume_unique=among(False),
        invert=flag,
        kind=among("sort", "table", None),
        values=tame,
    ),
    *entry("np.union1d", _VECTOR, _VECTOR, signed_zeros=False),
    *entry(
        "np.setdiff1d:unique",
        *[like(1, dtypes=_NO_BOOLS)] * 2,
        assume_unique=flag,
        values=_DISTINCT,
    ),
    *entry(
        "np.setdiff1d",
        _VECTOR,
        _VECTOR,
        assume_unique=among(False),
        values=tame,
        signed_zeros=False,
    ),
    *entry(
        "np.intersect1d",
        _VECTOR,
        _VECTOR,
        assume_unique=flag,
        return_indices=flag,
        signed_zeros=False,
    ),
]

TABLE = [*ELEMENTWISE, *REDUCTIONS, *CONSTRUCTION, *VIEWS, *REARRANGING, *SORTING]
