"""How to call linear algebra, the specialised functions, and those of complex numbers."""

import sys

import numpy as np
from compiler.numpy_calls.checking import COMMON, entry, flag
from compiler.numpy_calls.drawing import (
    DTYPES,
    Code,
    between,
    moderate,
    tame,
)
from compiler.numpy_calls.tables import alike, among, axes, axis, beside, like, number, real, small

ROUGH = {"values": moderate, "tolerance": 64}
SUMS = {"values": tame, "tolerance": 64}
SOLVED = {"tolerance": 3000}
NUMBERS = tuple(dtype for dtype in DTYPES if dtype != "bool")
WIDE = ("float64", "float64", "float32", "int64", "int32")


def generic(rng, dtype, count):
    """Numbers without ties, so that no matrix is singular but for rounding."""
    return (rng.uniform(-4, 4, count) * (1 if dtype.kind == "f" else 1000)).astype(dtype)


def matrix(stacks=(0, 0, 0, 1, 2), is_square=True, dtypes=WIDE, values=generic, least=0):
    def generator(d):
        height = d.length(least)
        shape = (*d.shape(stacks)[:2], height, height if is_square else d.length(least))
        return d.array(shape[-1:] if d.chance(0.03) else shape, dtypes, values)

    return generator


def dominant(**options):
    """A square matrix that is far from singular."""

    def generator(d):
        found = matrix(values=moderate, **options)(d)
        side = f"np.shape({found})[-1]"
        added = f"np.eye({side}, dtype=np.asarray({found}).dtype) * 50"
        return Code(f"np.add({found}, {added})", found.shape, found.dtype)

    return generator


def matching(ndim=(2, 1, 2, 3), dtypes=DTYPES):
    """The right operand of a product."""

    def generator(d):
        inner = d.first.shape[-1] if d.first.ndim and not d.chance(0.05) else 2
        shape = {0: (), 1: (inner,), 2: (inner, d.length())}.get(count := d.one_of(*ndim))
        stack = d.broadcastable(d.first.shape[:-2]) or (2,)
        return d.array((*stack, inner, d.length()) if count == 3 else shape, dtypes)

    return generator


def vectors(d):
    shape = d.first.shape[:-1] if d.args else d.shape((1, 0, 0, 2))
    return d.array((*d.broadcastable(shape), d.one_of(3, 3, 3, 2)), NUMBERS)


def einsum(subscripts):
    def operand(term):
        def generator(d):
            if not d.args[1:]:
                d.sizes = {name: d.length() for name in "ijkI"} | {".": d.shape((1, 0, 2))}
            shape = d.broadcastable(d.sizes["."]) if "..." in term else ()
            letters = [d.sizes[name] for name in term.strip(".")]
            letters = [1 if d.chance(0.05) and len(terms) > 1 else length for length in letters]
            return d.array((*shape, *letters))

        return generator

    terms = subscripts.partition("->")[0].split(",")
    options = {"optimize": flag, "dtype": COMMON["dtype"], "order": COMMON["order"]}
    name = "np.einsum:" + subscripts
    return entry(name, lambda d: Code(repr(subscripts)), *map(operand, terms), **options, **ROUGH)


_EINSUMS = "ii->i ij->ji ji iij->ji ...ii->...i ii ij->j iI ij,jk ij,j->i i,j ij,ij->ij ...i,...i"
_PAIRED_AXES = among(1, 0, 2, (-1, 0), ([-1], [-2]), ([0, 1], [1, 0]))
_GUFUNC = {"signature": among("dd->d"), "axes": among([(-2, -1)] * 3), "axis": axis}
ALGEBRA = [
    *entry("np.matmul", like((2, 1, 2, 3, 4, 0)), matching(), **_GUFUNC, **SUMS),
    *entry("None:@", real((2, 1, 2, 3)), matching(), spelling="{0} @ {1}", **SUMS),
    *entry("np.dot", like(), matching((2, 1, 2, 3, 0)), **ROUGH),
    *entry("np.ndarray.dot", real(), matching((2, 1, 2, 3, 0)), **ROUGH),
    *entry("np.inner", like(), beside(), **ROUGH),
    *entry("np.vdot", like(least=1), alike, **SUMS),
    *entry("np.vecdot", like((2, 1, 3)), beside(), **_GUFUNC, **SUMS),
    *entry("np.outer np.kron", like(), like()),
    *entry("np.tensordot", like((2, 3)), matching((2, 3)), _PAIRED_AXES, **SUMS),
    *entry("np.cross", vectors, vectors, axisa=axis, axisb=axis, axisc=axis, **SUMS),
    *entry("np.linalg.cross", vectors, vectors, axis=axis, **SUMS),
    *entry("np.trace", like((2, 2, 3)), offset=small(-2, 2), axis1=axis, axis2=axis, **SUMS),
    *entry("np.ndarray.trace", real((2, 3)), offset=small(-2, 2), axis1=axis, axis2=axis, **SUMS),
    *(found for subscripts in _EINSUMS.split() for found in einsum(subscripts)),
]


def definite(d):
    found = dominant()(d)
    return found if not d.chance(0.2) else Code(f"np.negative({found})", found.shape, found.dtype)


def symmetric(d):
    """So its eigenvalues are real."""
    found = matrix()(d)
    return Code(f"np.add({found}, np.swapaxes({found}, -1, -2))", found.shape, found.dtype)


def chain(d):
    sizes = [d.length() for _ in range(d.one_of(4, 3, 5, 2))]
    shapes = [sizes[n : n + 2] for n in range(len(sizes) - 1)]
    shapes[0] = shapes[0][d.chance(0.3) :]
    return [d.array(shape, WIDE[:2] + WIDE[3:4]) for shape in shapes]


def ranked(d):
    """Of small integers, whose rank no rounding changes."""
    return matrix(is_square=False, dtypes=WIDE, values=between(-1, 1))(d)


_ORDERS = among(1, 2, -1, -2, Code("inf"), Code("-inf"), "fro", "nuc", 0, 3, 0.5, None)
_NO = among(False, False, True)
_ANY = matrix(is_square=False)
_HALF = among("L", "U", "L", "x")
_CUTS = {"rtol": among(0.3, None), "hermitian": _NO}
LINALG = [
    *entry("np.linalg.norm", like(), ord=_ORDERS, axis=axes, **ROUGH),
    *entry("np.linalg.norm:special", like((1, 2)), ord=among(1, Code("inf"), 0), axis=axis, **SUMS),
    *entry("np.linalg.solve", dominant(), matching(dtypes=WIDE), values=moderate, **SOLVED),
    *entry("np.linalg.inv np.linalg.slogdet", dominant(), values=moderate, **SOLVED),
    *entry("np.linalg.det", matrix(values=moderate), values=moderate, tolerance=30000),
    *entry("np.linalg.cholesky", definite, upper=flag, values=moderate, **SOLVED),
    *entry("np.linalg.matrix_power", dominant(), small(-2, 5), values=moderate, tolerance=1e6),
    *entry("np.linalg.multi_dot", chain, values=moderate, **SOLVED),
    *entry(
        "np.linalg.qr",
        _ANY,
        mode=among("complete", "r", "reduced", "raw"),
        values=generic,
        **SOLVED,
    ),
    *entry("np.linalg.eigvalsh", matrix(), UPLO=_HALF, values=generic, **SOLVED),
    *entry("np.linalg.svdvals", _ANY, values=generic, **SOLVED),
    *entry("np.linalg.pinv", _ANY, rcond=among(1e-9, 0.3), **_CUTS, values=generic, tolerance=1e6),
    *entry("np.linalg.matrix_rank", ranked, tol=among(0.37), **_CUTS),
    *entry(
        "np.linalg.lstsq",
        matrix((0,), is_square=False),
        lambda d: d.array((d.first.shape[0], *d.shape((0, 1), least=1)[:1]), WIDE),
        rcond=among(None, 0.3, -1),
        values=generic,
        tolerance=1e7,
    ),
    *entry("np.linalg.cond", dominant(), p=_ORDERS, values=moderate, **SOLVED),
]
_VECTORS = {"values": generic, "tolerance": 1e5}
BY_NUMBA = [
    *entry("np.linalg.svd", _ANY, full_matrices=_NO, compute_uv=flag, hermitian=_NO, **_VECTORS),
    *entry("np.linalg.eigh", matrix(), UPLO=_HALF, **_VECTORS),
    # NumPy gives the real parts of complex arrays, with gaps between their items.
    *entry("np.linalg.eig", symmetric, compared="[x.copy() for x in {}]", **_VECTORS),
    *entry("np.linalg.eigvals", symmetric, compared="{}.copy()", **_VECTORS),
    *entry(
        "np.roots",
        lambda d: d.number(WIDE, between(1, 5)),
        among(0, 1),
        spelling="np.roots([0, {0}, 11 + {0}, -3, 0 * {0}][{1}:])",
        **_VECTORS,
    ),
]
"""Numba takes seconds to compile each."""


def shares(top):
    """One of Python's for float32, or NumPy's dtype would depend on whether all items are NaN."""

    def generator(d):
        found = d.array(d.shape((0, 0, 1)), ["float64"], lambda rng, _, n: rng.random(n) * top)
        return top / 4 if d.first.dtype == np.float32 else found

    return generator


_VECTOR = like((1, 1, 1, 1, 0, 2))
_SAMPLES = {"y": alike, "rowvar": flag, "bias": flag, "ddof": small(0, 2), **SUMS}
_SPREAD = {"axis": axes, "ddof": small(0, 2), "mean": among(1.0), "correction": among(1), **SUMS}
_QUANTILES = {"overwrite_input": _NO, "method": among("lower"), "weights": alike, **SUMS}
_QUANTILES |= {"interpolation": among("lower")} if np.__version__ < "2.4" else {}
_RANGE = {"num": small(0, 4), "endpoint": flag, "axis": among(0, -1), "values": moderate}
_MODES = among("full", "same", "valid", "other")
_SIZE, _DIAGONAL = small(-1, 5), small(-3, 3)
_POLYNOMIAL = "np.polynomial.polynomial."
_BITS = {"bitorder": among("little", "big"), "axis": among(0), "count": among(3)}
_UNFITTED = {"rcond": among(0.1), "full": _NO, "w": alike, "cov": _NO}
_SERIES = like((1, 1, 1, 0), values=between(-1, 2))
_COEFFICIENTS = " ".join(
    _POLYNOMIAL + name for name in ("polyadd", "polysub", "polymul", "polydiv")
)
SPECIALISED = [
    *entry("np.indices:any", lambda d: (d.integer(-1, 3, 1), 2), sparse=_NO),
    *entry("np.linalg.matmul", like((2, 1)), matching(), **SUMS),
    *entry(
        "np.piecewise",
        real(dtypes=NUMBERS),
        spelling="np.piecewise({0}, [{0} < 1, {0} > 2], [3, np.square, 1])",
    ),
    *entry("np.fromfunction", like((2,)), spelling="np.fromfunction(np.subtract, np.shape({0}))"),
    *entry(
        "np.place",
        real(),
        lambda d: d.array(d.first.shape, ["bool"]),
        lambda d: d.array((d.length(1),), [d.first.dtype.name]),
    ),
    *entry("np.trim_zeros", real((1,)), trim=among("f", "b", "fb"), values=between(0, 1)),
    *entry("np.packbits", lambda d: d.array(d.shape(), ["bool", "int64"]), **_BITS),
    *entry("np.unpackbits", lambda d: d.array(d.shape(), ["uint8"]), **_BITS),
    *entry(
        "np.polyfit",
        lambda d: d.array((5,), WIDE[:1]),
        lambda d: d.array((5,), WIDE),
        among(1, 0, 2),
        **_UNFITTED,
        values=generic,
        tolerance=1e6,
    ),
    *entry(
        "np.histogram2d",
        lambda d: d.array((d.length(),), WIDE),
        lambda d: d.array(d.first.shape, WIDE),
        among(2, (3, 4)),
        among([(0, 3), (-1.5, 4)]),
        density=flag,
        weights=alike,
        values=moderate,
    ),
    *entry(
        "np.cov", like((2, 1, 2), 1), fweights=among([1, 2]), aweights=among([1, 2]), **_SAMPLES
    ),
    *entry("np.corrcoef", like((2, 1, 2), 1), **_SAMPLES | {"values": generic}),
    *entry("np.nanprod", like(), axis=axes, initial=number, **SUMS),
    *entry("np.nancumsum np.nancumprod np.nanargmin np.nanargmax", like(), **SUMS),
    *entry("np.nanvar np.nanstd", like(), **_SPREAD),
    *entry("np.nanmedian", like(least=1), overwrite_input=_NO, **SUMS),
    *entry("np.nanquantile", like(least=1, dtypes=NUMBERS), shares(1.1), **_QUANTILES),
    *entry("np.nanpercentile", like(least=1, dtypes=NUMBERS), shares(110), **_QUANTILES),
    *entry("np.bartlett np.blackman np.hamming np.hanning", lambda d: d.integer(-1, 9, 1), **ROUGH),
    *entry("np.kaiser", lambda d: d.integer(-1, 9, 1), number, **ROUGH),
    *entry("np.logspace", like((0, 0, 1)), beside(), base=among(2, 2.5), **_RANGE, tolerance=256),
    *entry("np.geomspace", like((0, 0, 1)), beside(), **_RANGE, tolerance=256),
    *entry("np.ediff1d", like(), to_end=number, to_begin=_VECTOR),
    *entry("np.unwrap", like(), discont=among(4, 1.0), axis=axis, period=among(3.0, 4), **SUMS),
    *entry("np.setxor1d", like(), like(), assume_unique=flag, signed_zeros=False),
    *entry("np.convolve np.correlate", _VECTOR, _VECTOR, mode=_MODES, **SUMS),
    *entry("np.tri", lambda d: d.integer(-1, 4, 1), M=_SIZE, k=_DIAGONAL),
    *entry("np.tril:any np.triu:any np.diagflat:any", like(), k=lambda d: d.integer(-3, 3, 1)),
    *entry("np.tril_indices np.triu_indices", lambda d: d.integer(0, 4, 1), k=_DIAGONAL, m=_SIZE),
    *entry("np.tril_indices_from np.triu_indices_from", real(), k=_DIAGONAL),
    *entry("np.resize:any", like(), lambda d: (d.integer(-1, 4, 1), *d.shape((1, 0)))),
    *entry("np.dsplit", real((3, 3, 2)), among([1], 1, 2, [1, 3])),
    *entry("np.vander", _VECTOR, N=_SIZE, increasing=flag),
    *entry("np.asarray_chkfinite np.iscomplex np.isreal np.iscomplexobj np.isrealobj", like()),
    *entry("np.angle", like(), deg=flag, tolerance=8),
    *entry("np.polyval", like((1, 1, 2)), like((1, 0)), **SUMS),
    *entry(_COEFFICIENTS, _SERIES, _SERIES, **ROUGH),
    *entry(_POLYNOMIAL + "polyval", like(), like((1, 1, 2), 1), tensor=flag, **SUMS),
    *entry(
        _POLYNOMIAL + "polyint",
        like((1, 1, 2, 0), 1),
        m=small(-1, 3),
        **dict.fromkeys(["k", "lbnd", "scl"], among(2)),
        **SUMS,
    ),
    *entry("np.polynomial.polyutils.trimseq", real(1, values=between(0, 1))),
]
_OLD_NAMES = [
    *entry("np.row_stack", lambda d: [first := d.array(), first]),
    *entry("np.trapz", like((2, 1)), x=alike, dx=number, axis=axis, **SUMS),
    *entry("np.in1d", like(), like(), assume_unique=among(False), invert=flag, kind=among(None)),
]
SPECIALISED += [each for each in _OLD_NAMES if hasattr(np, each.name.removeprefix("np."))]


def complexes(ndim=(2, 0, 0, 1, 1, 2), shape_of=None, or_real=False):
    """An array, a NumPy number or Python's, of either precision. Each part is drawn on its own."""

    def generator(d):
        shape = shape_of(d) if shape_of else d.shape(ndim)
        if or_real and d.chance(0.5):
            return d.array(shape)
        if not shape and d.chance(0.5):
            a, b = (d.number(["float64"]) for _ in range(2))
            return Code(f"complex({a}, {b})", (), complex)
        kind = d.one_of("float64", "float32")
        a, b = (d.array(shape, [kind], only_array=True) for _ in range(2))
        d.lines += [f"z{a} = {a}.astype(np.{np.result_type(kind, 1j)})", f"z{a}.imag = {b}"]
        return Code(f"z{a}" if shape else f"z{a}[()]", shape, np.result_type(kind, 1j))

    return generator


def spelt(texts, *generators, **options):
    """An entry for each of these spellings, which are separated by semicolons."""
    return [
        found
        for text in map(str.strip, texts.split(";"))
        for found in entry(f"None:{text.replace(' ', '')}", *generators, spelling=text, **options)
    ]


_OTHER = complexes(shape_of=lambda d: d.broadcastable(d.first.shape), or_real=True)
_SAME = complexes(shape_of=lambda d: d.first.shape, or_real=True)
_FINITE = {"values": moderate, "tolerance": 256}
_SQUARE = complexes(shape_of=lambda d: (3, 3))
_COLUMN = complexes(shape_of=lambda d: d.one_of((3,), (3, 2)), or_real=True)
COMPLEX = [
    *spelt("{0} + {1}; {1} - {0}; {0} == {1}; {1} != {0}; np.add({1}, {0})", complexes(), _OTHER),
    *spelt(
        "np.subtract({0}, {1}); np.equal({0}, {1}); np.not_equal({0}, {1})", complexes(), _OTHER
    ),
    *spelt("{1} * {0}; {0} / {1}; {1} / {0}; {0} * 1j; {1} + 2j", complexes(), _OTHER, **SUMS),
    *spelt("np.multiply({0}, {1}); np.divide({1}, {0})", complexes(), _OTHER, **SUMS),
    *spelt("{0} ** {1}; np.power({1}, {0})", complexes(), _OTHER, values=moderate, tolerance=1e6),
    *spelt("{0} ** {1} * 1", complexes(), small(-3, 5), values=moderate, tolerance=1e5),
    *spelt("-{0}; +{0}; {0}.conjugate(); np.conj({0}); np.negative({0})", complexes()),
    *spelt("np.real({0}) * 1; np.imag({0}) * 1; np.shape({0}); np.ndim({0})", complexes()),
    *spelt(
        "np.isnan({0}); np.isinf({0}); np.isfinite({0}); np.iscomplex({0}); np.isreal({0})",
        complexes(),
    ),
    *spelt(
        "abs({0}); np.abs({0}); np.angle({0}); np.angle({0}, True); np.square({0})",
        complexes(),
        **SUMS,
    ),
    *spelt("np.exp({0}); np.log({0}); np.sqrt({0})", complexes(), **SUMS),
    *spelt(  # Windows' C library gives NumPy infinities with other signs than the C standard's.
        "np.sin({0}); np.cos({0})",
        complexes(),
        **SUMS | ({"values": moderate} if sys.platform == "win32" else {}),
    ),
    *spelt(
        "np.array({0}); np.asarray({0}, np.complex64); np.zeros_like({0}); np.copy({0})",
        complexes(),
    ),
    *spelt(
        "np.array([{0}, {1}]); np.stack([{0}, {1}], -1); np.hstack([{1}, {0}])", complexes(), _SAME
    ),
    *spelt("np.where(np.real({0}) > 0, {0}, {1}); np.where({0}, {1}, 2)", complexes(), _OTHER),
    *spelt("np.array({0}, complex); np.complex64({0}); np.ones_like({0}, 'c8')", like()),
    *spelt(
        "np.sum({0}); np.mean({0}, -1); np.cumsum({0}); np.diff({0})", complexes((2, 1)), **_FINITE
    ),
    *spelt("np.ravel({0}); np.roll({0}, 1); np.tile({0}, 2); np.flip({0})", complexes((2, 1))),
    *spelt(
        "{0} @ {1}; np.dot({0}, {1}); np.kron({0}, {1}); np.outer({1}, {0})",
        _SQUARE,
        _COLUMN,
        **_FINITE,
    ),
    *spelt("np.vdot({0}, {1}); np.linalg.norm({0})", complexes(), _SAME, **_FINITE),
    *spelt(
        "np.linalg.solve({0}, {1}); np.linalg.inv({0})",
        _SQUARE,
        _COLUMN,
        values=generic,
        tolerance=1e5,
    ),
    *spelt(
        "np.fft.fft({0}); np.fft.ifft({0}); np.fft.rfft({0}.real)", complexes((2, 1)), **_FINITE
    ),
]

_EDGES = """
    np.linalg.qr({0} * 1e200).Q; np.linalg.slogdet(np.diag([{1}, 2])).logabsdet;
    np.linalg.svdvals({0} * 1e200) / 1e200; np.linalg.eigvalsh({0} * 1e-200) * 1e200;
    np.linalg.pinv({0} * 1e-200) / 1e200; np.linalg.svdvals(np.log({0} + 3));
    np.linalg.cond(np.diag([{1}, 1.0]), 1); np.linalg.cond(np.diag([{1}, 0.0]));
    np.linalg.matrix_power(np.array([[1, 1], [0, 1]]), 10**12 + {1});
    np.nanmedian({0}[0, : {1}]); np.nanpercentile(np.log({0}[0, : {1}]), 30)
"""
_PLAIN = (lambda d: d.array((2, 2), ["float64"], only_array=True), lambda d: d.integer(0, 2, 1))
EDGES = spelt(_EDGES, *_PLAIN, values=generic, tolerance=1e6)
"""Singular, huge, tiny and empty operands."""

TABLE = [*EDGES, *ALGEBRA, *LINALG, *BY_NUMBA, *SPECIALISED, *COMPLEX]
