"""Whatever a kernel freezes is read once, at `make`, and is in its key."""

import builtins
import copy
import functools
import logging
import pickle
import subprocess
import sys
import threading
import weakref
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType, SimpleNamespace

import numba
import numpy as np
import pytest
from tasks.cells import toy

import batchsim
from batchsim.compiler.frontend.scope import Scope


def reward(env):
    env.reset(seed=0)
    return env.step([1])[1][0]


@dataclass
class Settings:
    gain: float


def jitted(value):
    return numba.njit(lambda: value)


def with_attribute(value):
    def helper(): ...

    helper.gain = value
    return helper


def long_array(value):
    return np.r_[np.zeros(5000), value, np.zeros(5000)]


@pytest.mark.parametrize(
    "holder",
    [
        lambda value: slice(0, value),
        lambda value: {"a": [value]},
        lambda value: {value},
        lambda value: MappingProxyType({"a": value}),
        lambda value: deque([value]),
        lambda value: type("Mass", (float,), {})(value),
        lambda value: SimpleNamespace(gain=value),
        lambda value: type("Constants", (), {"gain": value}),
        lambda value: functools.partial(min, value),
        lambda value: lambda *, gain=value: gain,
        Settings,
        jitted,
        with_attribute,
        long_array,
    ],
)
def test_values_that_differ_have_other_keys(holder):
    def digest(value):
        held = holder(value)
        return Scope(lambda: held.gain).digest

    assert digest(2) == digest(2) != digest(4)


def test_constants_are_read_at_make_and_travel_with_a_copy():
    top = "import numba\nGAINS, BASE = [np.ones(1)], 1\n@numba.njit\ndef base(): return BASE"
    task = toy(top=top, outcome="GAINS[0][0] + base(), False")
    scope, before = task.step.__globals__, batchsim.make(task)
    assert scope["base"]() == 1  # Numba now has the old value for good.
    scope["GAINS"][0][0], scope["BASE"] = 10, 20
    after = batchsim.make(task)
    envs = [before, after, copy.deepcopy(before), pickle.loads(pickle.dumps(before))]
    assert [reward(env) for env in envs] == [2, 30, 2, 2]


def test_what_cannot_be_keyed_is_not_cached(monkeypatch, tmp_path):
    monkeypatch.setenv("BATCHSIM_CACHE_DIR", str(tmp_path))
    task = toy(top="class C: gain = 1", outcome="getattr(C, 'GAIN'.lower()), False")
    assert reward(batchsim.make(task)) == 1
    task.step.__globals__["C"].gain = 2
    assert reward(batchsim.make(task)) == 2
    assert not list(tmp_path.glob("kernel-*"))


LIBRARIES = """
    import datetime, fractions, itertools, operator, os, pathlib, string, sys, time
    import numba
    NAMES, double = {"ab", "cd"}, np.frompyfunc(lambda x: 2 * x, 1, 1)
"""


def is_cached(expression, folder, monkeypatch):
    monkeypatch.setenv("BATCHSIM_CACHE_DIR", str(folder))
    reward(batchsim.make(toy(top=LIBRARIES, outcome=f"float({expression}), False")))
    return any(folder.glob("kernel-*"))


@pytest.mark.parametrize(
    "expression",
    [
        "ADDED_TO_BUILTINS",
        "hasattr(sys, 'ps1')",
        "','.join(NAMES) == 'ab,cd'",
    ],
)
def test_what_may_differ_in_another_process_is_not_cached(expression, monkeypatch, tmp_path):
    monkeypatch.setattr(builtins, "ADDED_TO_BUILTINS", 1, raising=False)
    assert not is_cached(expression, tmp_path, monkeypatch)


@pytest.mark.parametrize(
    "expression",
    [
        "os.getenv('HOME')",
        "os.getpid()",
        "time.time()",
        "datetime.datetime.now()",
        "open('gain.txt')",
        "pathlib.Path('gain.txt')",
        "np.memmap('gain.bin')",
        "'a'.__hash__()",
        "operator.call(os.getpid)",
        "np.datetime64('now').astype(int)",
        "double(2)",
    ],
)
def test_a_call_that_asks_the_system_is_refused(expression):
    with pytest.raises(TypeError, match="compiled code cannot call"):
        reward(batchsim.make(toy(expression, top=LIBRARIES)))


@pytest.mark.parametrize(
    "expression",
    ["os.environ['PATH']", "ENVIRON.get('A')", "sys.argv[0]"],
)
def test_data_that_belongs_to_the_process_is_refused(expression):
    with pytest.raises(TypeError, match=r"may change as the process runs.*line"):
        reward(batchsim.make(toy(expression, top=LIBRARIES + "    ENVIRON = os.environ")))


def test_a_librarys_data_is_read_at_make_and_is_in_the_key(monkeypatch):
    task = toy(top=LIBRARIES, outcome="np.GAIN + np.TABLE[action] + math.added() + os.N, False")
    envs = []
    for value in (1, 2):
        members = {"numpy.GAIN": value, "numpy.TABLE": np.full(2, 10 * value), "os.N": 100 * value}
        for name, member in (members | {"math.added": lambda n=value: 1000 * n}).items():
            monkeypatch.setattr(name, member, raising=False)
        envs.append(batchsim.make(task))
    assert [reward(env) for env in envs] == [1111, 2222]


def test_the_constants_and_pure_functions_of_libraries_are_cached(monkeypatch, tmp_path):
    terms = [
        "math.pi + np.e + np.finfo(float).eps + np.r_[1, 2][np.newaxis].sum()",
        "sys.float_info.epsilon + 1 / sys.maxsize + string.ascii_lowercase.index('c')",
        "max(itertools.accumulate((1, 2), operator.mul)) + len(dict.fromkeys('ab'))",
        "('ab' in NAMES) + len(NAMES) + len(sorted(NAMES)[0]) + rng.normal() + rng.gamma(2.0)",
    ]
    assert is_cached(" + ".join(terms), tmp_path, monkeypatch)


def test_a_rule_in_a_test_file_can_assert():
    class Strict(toy()):
        def step(state, action):
            assert action < 1 or state.count
            return 0.0, False

    with pytest.raises(AssertionError, match=r"^lane 0 of Strict: .*test_scope.py, line"):
        reward(batchsim.make(Strict))


@pytest.mark.slow
def test_a_rule_that_names_a_framework_is_made_quickly():
    scope = Scope(lambda: pytest.main(sys.argv))
    assert len(scope.functions) < 2000


def test_a_long_chain_of_helpers_is_frozen_and_deep_data_is_refused():
    helpers = {"f0": lambda: 0}
    for n in range(1, 1200):
        exec(f"def f{n}(): return f{n - 1}()", helpers)
    scope = Scope(helpers["f1199"])
    assert scope.is_keyed
    assert len(scope.functions) == 1200
    top = "DEEP = []\nfor _ in range(2000): DEEP = [DEEP]"
    with pytest.raises(TypeError, match=r"nested too deeply.*line"):
        reward(batchsim.make(toy("x = DEEP" + "[0]" * 160, top=top)))


@pytest.mark.slow
def test_a_true_assert_passes_under_pytests_hook_for_those(tmp_path):
    test = """
import batchsim
from tasks.cells import toy
def test_rule():
    class Strict(toy()):
        def step(state, action):
            assert state.x < 5
            return 0.0, False
    env = batchsim.make(Strict)
    env.reset(seed=0)
    env.step([0])
"""
    (tmp_path / "test_rule.py").write_text(test)
    options = [
        "-o",
        "enable_assertion_pass_hook=true",
        "-o",
        f"pythonpath='{Path(__file__).parents[1]}'",
    ]
    subprocess.run([sys.executable, "-m", "pytest", *options], cwd=tmp_path, check=True)


def test_constants_of_users_classes_travel_with_a_pickle():
    top = """
        import collections, sys
        Pair = collections.namedtuple("Pair", "a b", defaults=[2])
        class Prices(dict):
            def __missing__(self, key): return self.other
        class Way(enum.Enum):
            UP = [4]
        PRICES, RECENT, SEEN = Prices(), collections.deque([8], 1), {16}
        PRICES.other = 32
    """
    terms = "sum(Pair(action)) + Way.UP.value[0] + RECENT[0] + max(SEEN) + PRICES[action]"
    outcome = f"{terms} + np.r_[np.pi > sys.float_info.min][0], False"
    env = batchsim.make(toy(top=top, outcome=outcome))
    assert reward(pickle.loads(pickle.dumps(env))) == 64


class Touchy:
    """Any of its code that runs is noted."""

    __slots__ = ("gain",)
    touched = []

    def __getattr__(self, name):
        self.touched.append(name)
        raise AttributeError(name)

    def __repr__(self):
        self.touched.append("repr")
        return "touchy"


def test_odd_objects_are_frozen_without_running_their_code():
    touchy = Touchy()
    gone = weakref.proxy(Settings(1))
    odd = [touchy, {touchy, Touchy()}, gone, threading.Lock(), logging.getLogger("odd"), iter([])]
    odd += [10**5000, sys.stdout, weakref.WeakKeyDictionary(), memoryview(b"")]
    assert Scope(lambda: (odd[0].gain, odd[0].name)).is_keyed
    assert Touchy.touched == []


SPELT_OUT = """
    import sys, types, typing
    class Moves:
        def _do_up(self): return 1
        def left(self): return 2
    MOVES, NAMES, UNREAD = Moves(), ["left"], memoryview(b"")
    sys.modules["gains"] = types.ModuleType("gains")
    sys.modules["gains"].GAIN = 4
    def imported():
        from gains import GAIN
        return GAIN if GAIN else UNREAD[0]
"""


def test_names_that_are_worked_out_or_imported_are_in_the_key(monkeypatch, tmp_path):
    monkeypatch.setenv("BATCHSIM_CACHE_DIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "gains", None)
    terms = "getattr(MOVES, '_do_' + 'UP'.lower())() + getattr(MOVES, NAMES[0])() + imported()"
    task = toy(top=SPELT_OUT, outcome=f"{terms} + isinstance(1, typing.Sequence), False")
    assert reward(batchsim.make(task)) == 7
    assert any(tmp_path.glob("kernel-*"))
    digests = {Scope(task.step).digest}
    moves = task.step.__globals__["Moves"]
    for owner, name in ((sys.modules["gains"], "GAIN"), (moves, "left"), (moves, "_do_up")):
        setattr(owner, name, lambda self: 9)
        digests.add(Scope(task.step).digest)
    assert len(digests) == 4
