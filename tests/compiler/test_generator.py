"""`rng` against NumPy's own generator."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from modes import COMPILED

import batchsim
from batchsim.compiler.lib.random import Generator, NumPyGenerator
from batchsim.compiler.lib.registry import conversion_of

CALLS = """
random()
random((2, 3))
random(3, dtype=np.float32)
uniform(-2, 5)
uniform(np.float32(0.1), [1, 2, 3], size=(2, 3))
integers(1)
integers(6)
integers(-3, 3, size=3, endpoint=True)
integers([0, 10], [[20], [30]])
integers(3_000_000_000, size=3)
integers(2**32)
integers(2**63)
integers(-(2**62), 2**62 + 2**61)
integers(2**64, dtype=np.uint64)
integers(2, size=41, dtype=bool)
integers(200, size=7, dtype=np.uint8)
integers(-128, 128, dtype=np.int8)
integers([5, 1, 20_000], dtype=np.int16)
integers(9, size=(), dtype=np.int32)
integers(0, size=0)
normal()
normal([0, 1], 3, (20, 2))
standard_normal(40)
standard_normal(41, np.float32)
lognormal(0.5, 2)
multivariate_normal([0, 1], [[2, 1], [1, 3]], 2)
multivariate_normal([0, 1], [[2, 1], [1, 3]], method="cholesky")
standard_exponential(40)
exponential([1, 2.5])
standard_gamma([0, 0.01, 0.5, 1, 1.01, 30])
gamma(2, 3, 4)
beta([1e-200, 0.001, 0.5, 1, 2, 0.5], [1e-200, 0.002, 0.5, 1, 3, 4])
chisquare(3)
standard_t([1, 5])
standard_cauchy()
pareto(2)
weibull([0, 1.5])
rayleigh(2)
laplace(1, 2, 2)
logistic(1, 2)
gumbel(1, 2)
triangular(0, 1, 4, 2)
dirichlet([1, 0, 0.3], 2)
dirichlet([0.01, 0, 0.05, 0.02, 0])
poisson(5)
poisson([0, 0.1, 9.9, 10, 12, 500, 1e9, 1e15])
binomial(10, 0.3)
binomial([0, 5, 5, 59, 61, 200, 10**4, 10**4, 10**9], [0.5, 0, 1, 0.5, 0.5, 0.8, 0.3, 0.02, 0.6])
negative_binomial(3, 0.2)
geometric([1, 0.5, 1 / 3, 0.3, 1e-6, 1e-30])
multinomial(20, [0.2, 0, 0.5, 0.3], 2)
multinomial(1, [0.5, 0.5, 0])
f(3, [1, 9])
noncentral_chisquare([0.5, 3], 2)
noncentral_f(3, 4, 1.5)
power(2.5)
wald(2, 3)
vonmises(3, [0, 1e-6, 2, 1e7])
zipf(1.7)
logseries(0.9)
hypergeometric([5, 40, 300], 30, [3, 68, 100])
multivariate_hypergeometric([20, 0, 30, 4], 40, 2)
multivariate_hypergeometric([2, 3, 4], 4, method="count")
choice(7)
choice([5, 10, 15], p=[0.25, 0.5, 0.25])
choice(4, (2, 2), p=np.float32([0.1, 0, 0.2, 0.7]))
choice([(0, 1), (1, 0), (2, 2)])
choice(np.arange(12).reshape(3, 4), 2, axis=1)
choice(range(3, 9), 3)
choice(5, replace=False)
choice(9, (2, 4), replace=False)
choice(10**12, 3, replace=False, shuffle=False)
choice(5, 4, replace=False, p=[0.7, 0.1, 0, 0.1, 0.1])
choice([], 0)
permutation(9)
permutation([3.0, 1.0, 2.0])
permutation(np.arange(12).reshape(3, 4), axis=1)
""".strip().splitlines()

MISTAKES = """
integers(0)
integers(5, 2)
integers(5, 4, endpoint=True)
integers([1, 2], [2, 2])
integers(300, dtype=np.uint8)
integers(-1, 3, dtype=np.uint8)
integers(3, dtype=float)
random(dtype=int)
random(-1)
uniform(2, 1)
uniform(0, np.inf)
normal(0, -1)
normal([1, 2], 1, 3)
lognormal(0, -1)
exponential(-1)
gamma(-1)
gamma(1, -1)
beta(0, 1)
triangular(1, 0, 2)
dirichlet([1, -1])
poisson(-1)
poisson(np.nan)
poisson(1e19)
binomial(-1, 0.5)
binomial(3, 1.5)
geometric(0)
multinomial(3, [0.9, 0.9, 0.1])
choice(0)
choice([])
choice(2.5)
choice(3, 4, replace=False)
choice(3, p=[0.5, 0.5])
choice(2, p=[0.5, 0.6])
choice(2, p=[-0.5, 1.5])
choice(2, p=[np.nan, 1])
choice(3, 2, replace=False, p=[1, 0, 0])
permutation(2.5)
shuffle((1, 2))
""".strip().splitlines()


def ours(kind, seed):
    state = np.random.PCG64(seed).state["state"]
    words = [half for name in ("state", "inc") for half in divmod(state[name], 2**64)[::-1]]
    return kind(np.array([*words, 0][: kind.WORDS], np.uint64))


def stand_in(generator):
    """One with the same state as a real generator."""
    conversion = conversion_of(type(generator))
    return conversion.stand_in(**conversion.attributes_of(generator))


def called(rng, call):
    return eval(f"rng.{call}", {"np": np, "rng": rng})


def assert_same_draws(call, repeats):
    rng, numpy = ours(NumPyGenerator, 5), np.random.default_rng(5)
    for _ in range(repeats):
        got, wanted = called(rng, call), called(numpy, call)
        assert type(got) is type(wanted)
        if np.asarray(wanted).dtype.kind == "f":  # Some builds of NumPy fuse a multiply and add.
            precision = np.finfo(np.asarray(wanted).dtype).eps
            np.testing.assert_allclose(got, wanted, 64 * precision, 4 * precision, strict=True)
        else:
            np.testing.assert_array_equal(got, wanted, strict=True)
    assert rng.integers(2**31) == numpy.integers(2**31)
    assert rng.random() == numpy.random()


@pytest.mark.parametrize("call", CALLS)
def test_numpy_streams_equal_numpy(call):
    assert_same_draws(call, 25)


@pytest.mark.slow
@pytest.mark.parametrize("call", CALLS)
def test_numpy_streams_equal_numpy_in_their_rare_branches(call):
    assert_same_draws(call, 1000)


def test_a_large_share_of_a_large_population_is_chosen_as_numpy_does():
    assert_same_draws("choice(10_001, 300, replace=False)", 2)


@pytest.mark.parametrize("items", [list("abcdefg"), np.arange(9), np.arange(12).reshape(6, 2)])
def test_shuffle_works_in_place(items):
    got, wanted = items.copy(), items.copy()
    ours(NumPyGenerator, 1).shuffle(got)
    np.random.default_rng(1).shuffle(wanted)
    assert np.array_equal(got, wanted)
    assert not np.array_equal(got, items)


@pytest.mark.parametrize("kind", [Generator, NumPyGenerator])
@pytest.mark.parametrize("call", MISTAKES)
def test_what_numpy_refuses_is_refused(kind, call):
    with pytest.raises((ValueError, TypeError, OverflowError)) as numpy:
        called(np.random.default_rng(0), call)
    with pytest.raises(ValueError if issubclass(numpy.type, ValueError) else numpy.type):
        called(ours(kind, 0), call)


@pytest.mark.parametrize("call", CALLS)
def test_the_default_streams_have_numpys_types_and_shapes(call):
    got, wanted = called(ours(Generator, 0), call), called(np.random.default_rng(0), call)
    assert type(got) is type(wanted)
    assert (np.shape(got), np.asarray(got).dtype) == (np.shape(wanted), np.asarray(wanted).dtype)


def test_the_default_integers_and_normals_are_made_of_uniform_draws():
    rng, u = ours(Generator, 3), np.random.default_rng(3).random(8)
    assert rng.integers(3, 1000, 4).tolist() == (3 + (u[:4] * 997).astype(int)).tolist()
    normals = 1 + 2 * np.sqrt(-2 * np.log(1 - u[4::2])) * np.cos(2 * np.pi * u[5::2])
    assert rng.normal(1, 2, 2) == pytest.approx(normals, rel=1e-14)


@pytest.mark.parametrize("call", ["permutation(3)", "choice(3, 2, replace=False)"])
def test_the_default_streams_give_every_order_equally_often(call):
    rng = ours(Generator, 0)
    _, seen = np.unique([called(rng, call) for _ in range(1800)], axis=0, return_counts=True)
    assert seen == pytest.approx([300] * 6, abs=60)


class Dice(batchsim.Task):
    observation_space = Box(0, 1, (1,))
    action_space = Discrete(2)
    numpy_streams = True

    def reset():
        pass

    def step(rng):
        return rng.integers(1000), False

    def observe():
        return (0.0,)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "call"),
    [(NumPyGenerator, call) for call in CALLS]
    + [(Generator, call) for call in CALLS if call.startswith(("integers(2", "normal", "perm"))],
)
def test_compiled_draws_equal_plain_ones(kind, call):
    scope = {"np": np}
    exec(f"def step(rng, info): info.drawn = rng.{call}; return 0.0, False", scope)

    class Drawing(Dice):
        numpy_streams, step = kind is NumPyGenerator, scope["step"]

        class Info:
            drawn = np.zeros_like(called(ours(kind, 0), call))

    env, plain = batchsim.make(Drawing, 19), [ours(kind, seed) for seed in range(19)]
    env.reset(seed=0)
    for _ in range(6):
        got, wanted = env.step([0] * 19)[-1]["drawn"], [called(rng, call) for rng in plain]
        if got.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, 1e-10, 1e-14)
        else:
            np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("compiled", COMPILED)
def test_an_empty_range_in_one_lane_is_refused(compiled):
    class Shrinking(Dice):
        numpy_streams = False

        def step(rng, action):
            return rng.integers(action), False

    env = batchsim.make(Shrinking, 40, compiled=compiled)
    env.reset(seed=0)
    with pytest.raises(ValueError, match=r"lane 21.*high <= 0"):
        env.step(np.arange(40) != 21)


@pytest.mark.parametrize("compiled", COMPILED)
def test_the_unused_half_word_is_in_snapshots_and_goes_with_a_new_seed(compiled):
    env, actions = batchsim.make(Dice, 2, compiled=compiled), [0, 0]
    wanted = np.transpose([np.random.default_rng(seed).integers(1000, size=3) for seed in (7, 8)])
    for _ in range(2):
        env.reset(seed=7)
        assert env.step(actions)[1].tolist() == wanted[0].tolist()
        snapshot = env.snapshot()
        env.step(actions)
        env.restore(snapshot)
        assert [env.step(actions)[1].tolist() for _ in range(2)] == wanted[1:].tolist()
