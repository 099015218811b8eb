"""An env's draws from NumPy's, Python's and SciPy's generators, against the same env in Python."""

# ruff: noqa: E501, NPY002

import random
import sys
import textwrap

import numpy as np
import pytest
from gymnasium.utils import seeding
from tasks.cells import run_cell

import batchsim
from batchsim.compiler.errors import RuleError
from batchsim.compiler.lib.random import conversions, emitting
from batchsim.compiler.lib.random.process import Process, real_states_kept
from batchsim.compiler.lib.random.twister import variates
from batchsim.compiler.lib.registry import conversion_of

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
LANES, SEED = 3, 70
_TEMPLATE = """
import copy, dataclasses, enum, random
from random import randint
import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.utils import seeding

@dataclasses.dataclass
class Card:
    rank: int

class Suit(enum.Enum):
    HEARTS, CLUBS = 1, 2

{top}
{functions}

class Draws(gymnasium.Env):
    def __init__(self):
        self.observation_space, self.action_space = Box(-np.inf, np.inf, (9,), float), Discrete({count})
        {init}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.turn = 0
        {reset}
        return np.zeros(9), {{}}

    def step(self, action):
        self.turn += 1
        seen, n = np.zeros(9), self.turn % 7 + 2
{calls}
        return seen, 0.0, False, False, {{}}
"""


def env_of(snippets, top="", init="", reset=""):
    """Each action runs a snippet: an expression, or statements that end with `return`.

    It gives up to nine numbers, and may use `self`, its `np_random` as `rng`, and n, from 2 to 8.
    """
    functions = calls = ""
    for index, snippet in enumerate(snippets):
        body = snippet if "return" in snippet else f"return {snippet}"
        functions += f"def snippet_{index}(self, rng, n):\n{textwrap.indent(body, '    ')}\n"
        calls += f"""
        if action == {index}:
            drawn = np.ravel(snippet_{index}(self, self.np_random, n))
            seen[: len(drawn)] = drawn"""
    parts = {"top": top, "init": init, "reset": reset, "functions": functions, "calls": calls}
    return run_cell(_TEMPLATE.format(count=len(snippets), **parts), "Draws")


def in_python(kind, seed, actions):
    env, states = kind(), (np.random.get_state(), random.getstate())
    np.random.seed(seed)
    random.seed(seed)
    env.reset(seed=seed)
    seen = [env.step(action)[0] for action in actions]
    np.random.set_state(states[0])
    random.setstate(states[1])
    return seen


def played(env, actions):
    env.reset(seed=SEED)
    return np.array([env.step([action] * LANES)[0].copy() for action in actions])


def assert_as_in_python(snippets, tolerance=1e-13, **parts):
    """Some builds of NumPy fuse a multiply and an add. Elsewhere the draws are the very same."""
    snippets = lines(snippets)
    kind = env_of(snippets, **parts)
    actions = np.repeat(np.tile(np.arange(len(snippets)), 3), 7).tolist()
    got = played(batchsim.make(kind, LANES, exact=True), actions)
    wanted = np.stack([in_python(kind, SEED + lane, actions) for lane in range(LANES)], 1)
    is_close = np.isclose(got, wanted, tolerance, tolerance, equal_nan=True).all((1, 2))
    first = is_close.argmin()
    assert is_close.all(), (snippets[actions[first]], got[first], wanted[first])


def lines(text):
    """One snippet on each, with " ; " between its statements."""
    return [line.strip().replace(" ; ", "\n") for line in text.strip().splitlines()]


def test_numpys_global_functions():
    assert_as_in_python(
        """
        np.random.rand(), np.random.random(), np.random.sample(), np.random.uniform(n, -1)
        np.random.rand(90)[::10]
        np.random.randint(n), np.random.randint(-3, n), np.random.randint(2**40, dtype="i8"), np.random.randint(1)
        np.random.randint(200, size=5, dtype=np.uint8)
        np.random.random_integers(n), np.random.randn(), np.random.exponential(n)
        np.random.normal([0, n], 2)
        np.random.choice(n), np.random.choice([1, 5, 7], p=[0.2, 0.3, 0.5])
        np.random.choice(9, 3, replace=False)
        np.random.permutation(n)
        x = list(range(n)) ; np.random.shuffle(x) ; return x
        np.random.poisson(n * 3), np.random.binomial(n * 20 - 40, 0.4), np.random.geometric(1 / n)
        np.random.beta(n / 4, 0.5), np.random.gamma(n / 4)
        np.random.dirichlet([1, n, 0.3])
        np.random.multinomial(n, [0.2, 0, 0.8])
        np.random.multivariate_normal([0, n], [[2, 1], [1, 3]])
        s = np.random.get_state() ; x = np.random.randn() ; np.random.set_state(s) ; return x
        np.random.seed(np.random.randint(99)) ; return np.random.randn()
        np.random.default_rng(self.seeds.spawn(2)[1]).random()
    """,
        reset="self.seeds = np.random.SeedSequence(seed or 0)",
    )


def test_pythons_global_functions():
    assert_as_in_python("""
        random.random(), random.uniform(n, 1), random.triangular(0, n, 1), random.triangular()
        randint(1, n), random.randrange(n), random.randrange(30, n, -3), random.getrandbits(n * 6)
        random.choice([1, 2, n]), len(random.choice(["a", "bb"])), random.choice(list(Suit)).value
        random.choice([Card(rank) for rank in range(n)]).rank
        random.choices([1, 2, 3], [n, 1, 2.5], k=3) + random.choices("ab", cum_weights=[1, n]).count("a") * [0]
        random.choices(range(n), k=n)
        random.sample(range(n * 12), n)
        random.sample([1, 2, n, 4], 2) + random.sample([1, 2], 3, counts=[n, 2])
        x = [Card(rank) for rank in range(n)] ; random.shuffle(x) ; return [card.rank for card in x]
        random.gauss(0, n), random.normalvariate(1, 2), random.lognormvariate(0, 1)
        random.expovariate(n), random.paretovariate(n), random.weibullvariate(1, n)
        random.betavariate(n / 4, 2), random.vonmisesvariate(1, n)
        s = random.getstate() ; x = random.gauss(0, 1) ; random.setstate(s) ; return x
        random.seed(randint(-9, 2**40)) ; return random.gauss(0, 1)
    """)


def test_generators_that_are_kept_and_made():
    assert_as_in_python(
        """
        self.legacy.randn(), self.python.gauss(0, 1), self.further.integers(n)
        self.draw(), self.module.rand()
        isinstance(rng, np.random.Generator), hasattr(rng, "randint"), hasattr(self.legacy, "integers")
        copy.deepcopy(self.legacy).rand(), copy.copy(self.python).random()
        rng.integers(n - 1), rng.integers(2 ** (n * 6)), rng.integers(3 * 10**9), rng.integers(2**32)
        rng.normal(size=180)[::20] + rng.exponential(size=180)[::20]
        rng.choice(50, n, replace=False)
        rng.integers(n - 2**62 - 2**62, 2**63 - 1) % 99, self.legacy.randint(-n * 2**59, 2**63 - 1, dtype="i8") % 99
        len(rng.choice(["a", "bb"])), rng.choice([Card(1), Card(n)]).rank, rng.choice(list(Suit)).value
        rng.choice([(0, 1), (n, 2)])
        len(rng.choice(["a", "bb", "ccc"], 2, False)[1]), rng.permutation([Card(1), Card(n)])[0].rank
        rng.random(out=self.buffer)
        self.further = np.random.default_rng([self.turn, 2**70, rng.integers(2**60)]) ; return 0
        self.legacy = np.random.RandomState(rng.integers(99)) ; return 0
        self.python = random.Random(int(rng.integers(99))) ; return 0
        seeding.np_random(int(rng.integers(2**40)))[0].random(), np.random.RandomState([n, 1]).rand()
        np.random.Generator(np.random.PCG64(np.random.SeedSequence(n, spawn_key=[3]))).random()
        [x.random() for x in rng.spawn(n)]
        self.further.spawn(2)[1].spawn(1)[0].random()
        np.random.SeedSequence(n).generate_state(3)
        """,
        init="self.legacy, self.python = np.random.RandomState(3), random.Random(4); "
        "self.further, self.draw, self.module = np.random.default_rng(5), random.random, np.random; "
        "self.buffer = np.zeros(3)",
    )


def test_a_generator_that_helpers_share_stays_one():
    kind = env_of(
        lines("""
            rng.random(), self.dealer.rng.random(), self.pair[0].random()
            self.dealer.python.random(), self.pair[1].random()
        """),
        top="class Dealer:\n    def __init__(self, *both): self.rng, self.python = both",
        reset="self.pair = self.np_random, random.Random(seed); self.dealer = Dealer(*self.pair)",
    )
    env, actions = batchsim.make(kind, LANES), [0, 1, 0, 1]
    got = [*played(env, actions[:2])]
    env.set_attr("turn", [5] * LANES)  # This takes each lane through Python's objects.
    got += [env.step([action] * LANES)[0].copy() for action in actions[2:]]
    wanted = np.stack([in_python(kind, SEED + lane, actions) for lane in range(LANES)], 1)
    assert np.array_equal(got, wanted)


def test_scipys_distributions():
    pytest.importorskip("scipy.stats")
    assert_as_in_python(
        """
        norm.rvs(1, n), norm.rvs(n, 0), stats.expon.rvs(random_state=rng), stats.lognorm.rvs(0.5)
        stats.uniform.rvs(scale=n, size=3, random_state=rng)
        stats.gamma.rvs([1, n], 2)
        stats.truncnorm.rvs(n - 5, n, size=2)
        stats.poisson.rvs(mu=n), stats.bernoulli.rvs(1 / n, random_state=n), stats.randint.rvs(1, n)
        stats.binom(n, p=0.3).rvs((2, 2), rng)
        self.demand.rvs(), self.dice.rvs(), self.own.rvs(), self.kind.rvs(1 / n)
        self.demand.ppf(0.9), self.demand.ppf(1 / n), self.demand.pmf(n), self.demand.sf(n)
        norm.cdf(n, 3, 2), norm.pdf(n), norm.ppf(1 / n), norm.pdf(0, 0, 3 - n), stats.poisson(n).std()
        """,
        1e-10,
        top="from scipy import stats\nfrom scipy.stats import norm",
        init="self.demand, self.own, self.kind = stats.poisson(mu=6), stats.t(3), stats.geom; "
        "self.dice = stats.rv_discrete(values=([1, 4, 9], [0.2, 0.5, 0.3]))",
        reset="self.own.random_state = self.np_random",
    )


def test_entropy_follows_the_seed_and_is_the_same_compiled_or_not():
    snippets = lines("""
        np.random.default_rng().random(), np.random.RandomState().rand(), random.Random().random()
        seeding.np_random()[0].random(), np.random.RandomState(n).rand() * np.random.default_rng().random()
        np.random.seed() ; random.seed() ; return np.random.rand(), random.random()
        self.legacy.rand(), self.python.random(), self.further.random()
        self.copies = copy.deepcopy((self.legacy, self.python, self.further)) ; return 0 * self.copies[1].random()
    """)
    init = "self.legacy, self.python = np.random.RandomState(), random.Random(); "
    kind = env_of(snippets, init=init + "self.further = np.random.default_rng()")
    compiled, plain = (batchsim.make(kind, LANES, compiled=flag) for flag in (True, False))
    actions = [0, 1, 2, 3, 4] * 2
    got = played(compiled, actions)
    assert np.array_equal(got, played(plain, actions))
    assert np.array_equal(got, played(compiled, actions))
    assert len(np.unique(got[got > 0])) == np.count_nonzero(got) == 20 * LANES


def test_rounding_at_random_in_one_kernel_leaves_the_samplers_of_others_alone():
    kind = env_of(["np.random.randn()"])
    env = batchsim.make(kind, LANES)
    stepper = env._stepper
    assert stepper.runner.program(stepper.actions.dtype).jittered_address
    callees = [x.detail for each, *_ in emitting._defined.values() for x in each.nodes()]
    assert any(getattr(callee, "name", "") == "_twist" for callee in callees)
    assert not any("error" in getattr(callee, "name", "") for callee in callees)


def test_mistakes_raise_as_in_python():
    mistakes = {
        "random.choice(list(range(n - 9)))": IndexError,
        "random.randint(n, 1)": ValueError,
        "random.sample([1, 2], n)": ValueError,
        "random.choices([1, 2], [0, n - n])": ValueError,
        "random.expovariate(n - n)": ZeroDivisionError,
        "np.random.randint(n, n)": ValueError,
        "np.random.choice(2, p=[0.5, n])": ValueError,
        "np.random.RandomState(-n).rand()": ValueError,
        "np.random.default_rng(-n).random()": ValueError,
    }
    kind = env_of(list(mistakes))
    env = batchsim.make(kind, LANES)
    for action, error in enumerate(mistakes.values()):
        with pytest.raises(error):
            in_python(kind, SEED, [action])
        with pytest.raises(error):
            played(env, [action])


@pytest.mark.parametrize(
    ("snippet", "init", "words"),
    [
        ("self.own.random()", "self.own = np.random.Generator(np.random.SFC64(1))", "PCG64"),
        ("self.own.random()", "self.own = random.SystemRandom()", "cannot call random"),
        ("len(rng.spawn(2) + np.random.SeedSequence(1).spawn(1))", "", "not both"),
    ],
)
def test_what_is_not_modelled_is_refused(snippet, init, words):
    with pytest.raises(RuleError, match=words):
        batchsim.make(env_of([snippet], init=init), LANES).reset(seed=0)


def test_a_process_stands_in_for_the_real_one_and_then_restores_it():
    np.random.randn()
    before, process = (np.random.get_state(), random.getstate()), Process(5)
    drawn = []
    with real_states_kept():
        for lane in (process, Process(2**100), process):
            with lane.in_force():
                drawn.append((np.random.randn(), random.gauss(0, 1)))
    with pytest.raises(KeyError), process.in_force():
        raise KeyError(np.random.randn())
    numpy, python = np.random.RandomState(5), random.Random(5)
    assert drawn[::2] == [(numpy.randn(), python.gauss(0, 1)) for _ in range(2)]
    assert process.numpy.randn() == numpy.randn(2)[1]
    np.testing.assert_equal((np.random.get_state(), random.getstate()), before)
    assert not conversions.is_unseeded(seeding.np_random()[0])


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_a_generator_keeps_its_state_and_its_origin_through_a_conversion(make):
    process = Process()
    with process.entropy_in_force():
        originals = make(), make(1)
    conversion = conversion_of(type(originals[0]))
    copies = [conversion.remade(conversion.attributes_of(each)) for each in originals]
    assert [each.random() for each in copies] == [each.random() for each in originals]
    process.reseed(filter(conversions.is_unseeded, copies))
    assert [a.random() == b.random() for a, b in zip(copies, originals, strict=True)] == [0, 1]
    assert list(map(conversions.is_unseeded, copies)) == [True, False]


def test_a_remade_generator_spawns_as_its_original():
    conversion, original = conversion_of(np.random.Generator), np.random.default_rng([2**99, 1])
    original = original.spawn(2)[1]
    original.spawn(3)
    pair = conversion.remade(conversion.attributes_of(original)), original
    drawn = [[x.spawn(1)[0].random() for x in each.spawn(2)] for each in pair]
    assert drawn[0] == drawn[1]


def test_binomial_variates_are_pythons():
    python = random.Random(1)
    words = conversion_of(random.Random).attributes_of(python)["words"]
    for n, p in [(1, 0.3), (9, 1.0), (20, 0.2), (20, 0.9), (50, 0.5), (10**4, 0.7)]:
        drawn = [variates.binomial(words, n, p) for _ in range(300)]
        assert np.mean(drawn) == pytest.approx(n * p, abs=0.25 * (n * p * (1 - p)) ** 0.5)
        if sys.version_info >= (3, 12):
            assert drawn == [python.binomialvariate(n, p) for _ in drawn]
