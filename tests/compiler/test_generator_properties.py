"""Random calls of `rng`, with ordinary, extreme and invalid arguments, against NumPy's generator.

BATCHSIM_FUZZ sets the number of calls of each method.
"""

# ruff: noqa: E501

import copy
import inspect
import os
import random
import zlib

import numpy as np
import pytest
from compiler.test_generator import ours, stand_in
from compiler.test_refusals import refusal
from snippets import task_of
from tasks.cells import toy

import batchsim
from batchsim.compiler.lib.random import Generator, NumPyGenerator
from batchsim.compiler.lib.random.twister.legacy import LegacyGenerator

CALLS = int(os.environ.get("BATCHSIM_FUZZ", 120))
METHODS = [name for name, _ in inspect.getmembers(Generator, inspect.isfunction) if name[0] != "_"]
LEGACY_METHODS = sorted(
    {*dir(LegacyGenerator)} & {*METHODS, "randint", "random_sample", "tomaxint"}
)
ORDINARY = [0.001, 0.05, 0.3, 0.5, 0.9, 1, 1.5, 2, 7, 40.0, 300]
EXTREME = [0, -0.0, -1, 5e-324, 1e-300, 1e-9, 1e9, 1e17, 9e18, 1e300, np.inf, -np.inf, np.nan, True]
EDGES = [sign * 2**bits + off for bits in (1, 7, 8, 16, 31, 32, 53, 63, 64) for sign in (1, 1, -1) for off in (-1, 0)]  # fmt: skip
SHAPES = [(), (1,), (3,), (3,), (2, 1), (2, 3), (0,)]
SIZES = [None, 3, (2, 3), [2, 3], np.int64(3), (), 0, (2, 0), 1, -1, 2.0]
INTEGER_TYPES = [int, bool, np.bool_, "i1", "u1", "i2", "u2", np.int32, "u4", "i8", "u8", float]


def number_or_array(draw, one, dtypes):
    if draw.random() < 0.6:
        return one()
    shape = draw.choice(SHAPES)
    items = np.array([one() for _ in range(int(np.prod(shape)))], object).reshape(shape).tolist()
    try:
        with np.errstate(all="ignore"):
            return items if draw.random() < 0.3 else np.array(items, draw.choice(dtypes))[()]
    except OverflowError:
        return one()


def reals(draw):
    def one():
        return draw.choice(ORDINARY if draw.random() < 0.75 else EXTREME)

    return number_or_array(draw, one, [float, float, np.float32])


def bound(draw, ordinary):
    def one():
        return draw.choice(ordinary if draw.random() < 0.6 else EDGES)

    found = number_or_array(draw, one, ["i8", "i8", "u8", "i1", "u1", "i4"])
    # NumPy would make floats or objects of a list with integers that are this large.
    return one() if isinstance(found, list) and np.asarray(found).dtype.kind != "i" else found


def chances(draw, count, stack=()):
    shape = (*stack, count)
    weights = np.reshape(draw.choices([0, 1, 1, 3, 1e-9], k=int(np.prod(shape))), shape)
    with np.errstate(all="ignore"):
        return weights / weights.sum(-1, keepdims=True) * draw.choice([1] * 8 + [0.9, 2, -1])


def population(draw):
    grid = np.arange(12).reshape(3, 4)
    others = [[1.5, 2, 3], (4, 5, 6), [[1, 2], [3, 4], [5, 6]], ["a", "b", "c"], [], grid[:, :0]]
    return draw.choice([*others, grid, grid.T, grid[:, ::2], grid[0], grid.reshape(3, 2, 2)])


def output(draw):
    made = np.zeros((2, 3), draw.choice([float, float, np.float32]), draw.choice("CF"))
    return draw.choice([made, made, made[0], made[:, ::2]])


def covariance(draw):
    root = np.reshape([draw.gauss(0, 1) for _ in range(4)], (2, 2))
    return draw.choice([root @ root.T, (root @ root.T).tolist(), np.eye(2, dtype=int), np.eye(3)])


# How to draw an argument, by "method.name" or else by its name. Any other is drawn by `reals`.
ARGUMENTS = {
    "size": lambda draw: draw.choice(SIZES),
    "dtype": lambda draw: draw.choice([np.float32, "f4", float, np.float64, int]),
    "out": output,
    "axis": lambda draw: draw.choice([0, 0, 1, -1, 3]),
    "x": population,
    **dict.fromkeys(["endpoint", "replace", "shuffle"], lambda draw: draw.random() < 0.5),
    "integers.low": lambda draw: bound(draw, [-5, 0, 0, 1, 2, 2.5]),
    "integers.high": lambda draw: bound(draw, [1, 2, 6, 100, 10**12, 7.5]),
    "integers.dtype": lambda draw: draw.choice(INTEGER_TYPES),
    "choice.a": lambda draw: draw.choice([3, 3, 0, -1, 2**40, 2**63 - 1, 2.5, *[population(draw)] * 7]),
    "choice.p": lambda draw: draw.choice([None, chances(draw, 3), chances(draw, 3).astype("f4")]),
    "permutation.x": lambda draw: draw.choice([5, 0, np.int8(4), 2.5, *[population(draw)] * 4]),
    "permuted.out": lambda draw: np.zeros((3, 4), draw.choice("lfd"), draw.choice("CF")),
    "standard_exponential.method": lambda draw: draw.choice(["zig", "inv"]),
    "multivariate_normal.mean": lambda draw: draw.choice([[0, 1], np.float32([2, 3]), 1]),
    "multivariate_normal.method": lambda draw: draw.choice(["svd", "eigh", "cholesky", "qr"]),
    "cov": covariance,
    "check_valid": lambda draw: draw.choice(["warn", "raise", "ignore"]),
    "tol": lambda draw: 1e-6,
    "alpha": lambda draw: draw.choices([*ORDINARY, 0, -1, 1e-300, 1e-9, 1e9, np.inf], k=draw.randrange(4)),
    "binomial.n": lambda draw: bound(draw, [0, 1, 10, 100, 10**4, 10**15, 7.5]),
    "multinomial.n": lambda draw: bound(draw, [0, 1, 10, 100, 10**4, 10**15]),
    **dict.fromkeys(["ngood", "nbad", "hypergeometric.nsample"], lambda draw: bound(draw, [0, 1, 5, 12, 30, 30, 400])),
    "colors": lambda draw: draw.choices([0, 1, 5, 40, 40, -1], k=draw.randrange(5)),
    "nsample": lambda draw: draw.choice([0, 1, 4, 30, 70, -1]),
    "multivariate_hypergeometric.method": lambda draw: draw.choice(["count", "marginals"]),
    # NumPy never returns, or overflows an integer, for some extremes of these.
    "zipf.a": lambda draw: draw.choice([0.5, 1, 1.01, 1.5, 2, 40.0, [3, 1.2], np.nan]),
    "kappa": lambda draw: draw.choice([-1, 0, 1e-9, 1e-6, 0.3, [1, 7], 300, 1e7, np.nan]),
    "mu": lambda draw: draw.choice([0, 1, -3, [9.5, 0.1]]),
    "nonc": lambda draw: draw.choice([-1, 0, 1e-9, 0.3, [1, 7], 300, 1e7]),
    "pvals": lambda draw: chances(draw, draw.randrange(5), draw.choice([(), (), (3,), (2, 1)])),
}  # fmt: skip


def random_calls(method, kind=Generator):
    """Keywords for each call: all that are needed, and some of the others in NumPy's signature."""
    draw = random.Random(zlib.crc32(method.encode()))
    wanted = list(inspect.signature(getattr(kind, method)).parameters.values())[1:]
    method = method.replace("randint", "integers")
    for _ in range(CALLS):
        yield {
            each.name: ARGUMENTS.get(f"{method}.{each.name}", ARGUMENTS.get(each.name, reals))(draw)
            for each in wanted
            if each.default is each.empty or draw.random() < 0.5
        }


def fits(keywords):
    """Whether the bounds broadcast to the size. Unlike NumPy's, our `integers` insists on that."""
    shapes = [np.shape(keywords.get(name)) for name in ("low", "high")]
    try:
        size = keywords.get("size")
        return size is None or np.broadcast_shapes(*shapes, size) == np.broadcast_shapes(size)
    except (ValueError, TypeError):
        return False


def outcome(rng, method, keywords):
    """(the result or the exception, the arguments afterwards)"""
    keywords = copy.deepcopy(keywords)
    try:
        with np.errstate(all="ignore"):
            return getattr(rng, method)(**keywords), keywords
    except (ValueError, TypeError, OverflowError, IndexError, NotImplementedError) as error:
        return error, keywords


def assert_alike(got, wanted, has_values, message):
    if isinstance(wanted, Exception) or isinstance(got, Exception):
        assert isinstance(got, Exception) == isinstance(wanted, Exception), (message, got, wanted)
        return
    assert type(got) is type(wanted), message
    got, wanted = np.asarray(got), np.asarray(wanted)
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), message
    if has_values and wanted.dtype.kind == "f":  # Some builds of NumPy fuse a multiply and add.
        precision = np.finfo(wanted.dtype).eps
        np.testing.assert_allclose(got, wanted, 1e4 * precision, 1e3 * precision, err_msg=message)
    elif has_values:
        np.testing.assert_array_equal(got, wanted, message)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.4.0", reason="it has no signatures")
@pytest.mark.parametrize("method", METHODS)
def test_the_signature_is_numpys(method):
    ours, numpys = (
        inspect.signature(getattr(kind, method)) for kind in (Generator, np.random.Generator)
    )
    shown = [
        [(p.name, p.kind, p.default) for p in each.parameters.values()][1:]
        for each in (ours, numpys)
    ]
    assert shown[0] == shown[1]


@pytest.mark.parametrize("method", METHODS)
def test_random_calls(method):
    """Both kinds of stream raise where NumPy does, and otherwise have its types and shapes."""
    results = 0
    for seed, keywords in enumerate(random_calls(method)):
        if method == "integers" and not fits(keywords):
            continue
        numpy, message = np.random.default_rng(seed), f"{method}(**{keywords})"
        wanted, changed = outcome(numpy, method, keywords)
        assert_alike(outcome(ours(Generator, seed), method, keywords)[0], wanted, False, message)
        got, arguments = outcome(rng := ours(NumPyGenerator, seed), method, keywords)
        assert_alike(got, wanted, True, message)
        if not isinstance(wanted, Exception):
            for name in arguments.keys() & {"x", "out"}:
                assert_alike(arguments[name], changed[name], True, message)
            results += 1
        if not isinstance(wanted, TypeError):  # NumPy's choice draws before it looks at the size.
            assert rng.integers(2**31, size=3).tolist() == numpy.integers(2**31, size=3).tolist(), (
                message
            )
    assert results > CALLS / 20


@pytest.mark.parametrize("method", LEGACY_METHODS)
def test_random_calls_of_a_random_state(method):
    results = 0
    for seed, keywords in enumerate(random_calls(method, LegacyGenerator)):
        if (method == "randint" and not fits(keywords)) or overflows_a_long(method, keywords):
            continue
        numpy, message = np.random.RandomState(seed), f"{method}(**{keywords})"
        rng = stand_in(numpy)
        (got, arguments), (wanted, changed) = (outcome(x, method, keywords) for x in (rng, numpy))
        assert_alike(got, wanted, True, message)
        if not isinstance(wanted, Exception):
            assert_alike(arguments.get("x", 0), changed.get("x", 0), True, message)
            assert rng.randn(3) == pytest.approx(numpy.randn(3), rel=1e-12), message
            results += 1
    assert results > CALLS / 20


def overflows_a_long(method, keywords):
    """RandomState checks less than a Generator, and then gives whatever C makes of a count."""
    if method == "choice":  # It would shuffle all of the population.
        return isinstance(keywords["a"], int) and keywords["a"] > 10**6
    if method not in (
        "geometric",
        "negative_binomial",
        "poisson",
        "binomial",
        "multinomial",
        "hypergeometric",
    ):
        return False
    sizes = np.hstack(
        [1.0, *(np.ravel(x) for name, x in keywords.items() if name != "size")]
    ).astype(float)
    return not np.all(
        (sizes < 1e6)
        & ((sizes > 1e-6) | (sizes < 0) | (method != "negative_binomial") & (sizes == 0))
    )


@pytest.mark.parametrize("count", [2**32 + 1, 2**53 + 2, 2**62, 3 * 2**62, 2**64 - 3, 2**64])
def test_the_default_integers_of_a_wide_range_are_even_in_high_and_low_bits(count):
    drawn = ours(Generator, 0).integers(count, size=1800, dtype=np.uint64).tolist()
    for bins in ([n * 6 // count for n in drawn], [n % 6 for n in drawn]):
        assert np.bincount(bins) == pytest.approx([300] * 6, abs=65)


def test_the_default_choice_from_a_wide_range_is_odd_half_the_time():
    rng = ours(Generator, 0)
    for replace in (True, False):
        assert np.mean(rng.choice(2**62, 400, replace) % 2) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    "call",
    [
        "standard_normal(3000, np.float32)",
        "normal(1, 2, 3000)",
        "standard_exponential(3000, np.float32)",
        "standard_exponential(3000, np.float32, 'inv')",
        "standard_gamma(0.4, 3000, np.float32)",
        "standard_gamma(3, 3000, np.float32)",
        "integers(-100, 100, 3000, np.int8)",
        "permuted(np.tile(np.arange(50), (200, 1)), axis=1)[:, ::7].ravel()",
    ],
)
def test_the_default_streams_have_numpys_distribution(call):
    """Kolmogorov and Smirnov's test, at a level of about one in ten thousand."""
    a, b = (
        np.sort(eval(f"rng.{call}", {"np": np, "rng": rng}))
        for rng in (ours(Generator, 1), np.random.default_rng(2))
    )
    gaps = np.searchsorted(a, b, "right") - np.searchsorted(b, b, "right")
    assert np.abs(gaps).max() < 2.2 * np.sqrt(2 * len(a))


# Here the arguments depend on the lane. Wide integers are cut up, since results are kept as floats.
SNIPPETS = [
    "divmod(rng.integers(-(2**63) + i, 2**63 - 1 - j), 2**32), rng.integers(2 ** (20 * i)) % 999",
    "rng.integers(np.uint64(2**63) + np.uint64(i), 2**64, dtype=np.uint64) % np.uint64(999)",
    "rng.integers(k, k + 2**40) % 999, rng.integers(-i, 128, 3, np.int8), rng.integers(x, 9, dtype=int)",
    "rng.integers(i, j)",
    "rng.integers(i * 100, dtype=np.uint8, endpoint=True)",
    "rng.choice(2 ** (20 * i) + 1, 2, replace=False) % 999, rng.choice(('a', 'bc')) == 'a'",
    "rng.multinomial(k, [0.2, 0.8]), rng.multinomial(i, abs(m) / abs(m).sum(1)[:, None], (2, 3))",
    "rng.binomial(2**63 - 1 - i, 0.5) // 2**30, rng.poisson(9e18 + x, 9) // 2**30",
    "rng.lognormal(x * 1e3), rng.pareto(abs(u) / 1e3), rng.weibull(i / 1e4), rng.standard_t(abs(x) / 1e4)",
    "rng.standard_gamma(abs(u), dtype=np.float32), rng.standard_exponential(2, np.float32, 'inv')",
    "rng.random(out=u); rng.standard_normal(out=m.T); return u, m",
    "rng.random(out=g[:, ::2])  # raises",
    "rng.permuted(g, axis=1), rng.permuted(m.T), rng.permutation(g, 1), rng.permutation(i)",
    "try:\n    rng.normal(0, u)\nexcept ValueError:\n    pass\nreturn rng.random()",
]  # fmt: skip


@pytest.mark.slow
def test_compiled_calls_equal_numpys():
    task = task_of(SNIPPETS)
    env = batchsim.make(task)
    rules = inspect.unwrap(task.step).__globals__
    for index, snippet in enumerate(SNIPPETS):
        for seed in range(8):
            numpy, state = np.random.default_rng(seed), type("State", (), {})
            info = type("Info", (), {"out": np.zeros(400)})
            rules["Snippets"].reset(state, numpy)
            env.reset(seed=seed)
            try:
                with np.errstate(all="ignore"):
                    rules["Snippets"].step(state, index, info, numpy)
            except ValueError:
                with pytest.raises(ValueError):  # noqa: PT011
                    env.step([index])
            else:
                np.testing.assert_allclose(
                    env.step([index])[4]["out"][0], info.out, 1e-6, err_msg=snippet
                )


@pytest.mark.parametrize("name", ["bytes", "spawn", "bit_generator"])
def test_what_rng_lacks_is_refused(name):
    assert name in refusal(toy(f"rng.{name}  # !"))
