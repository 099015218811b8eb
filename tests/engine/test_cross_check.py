"""A new kernel is held to plain Python: a real difference raises, and rounding never does."""

import sys
import uuid

import numpy as np
import pytest
from tasks.cells import toy

import batchsim
from batchsim.compiler.backend import jitter
from batchsim.compiler.ir.ops import Op
from batchsim.compiler.lib import registry
from batchsim.engine.kernel import cross_check, loops

HELPER = "import math\ndef helper(x):\n    return x + 1\n"


@pytest.fixture(autouse=True)
def _time_for_every_call(monkeypatch):
    monkeypatch.setattr(cross_check, "_LEAST_SECONDS_AT_FIRST", 2.0)


@pytest.fixture
def jittered(monkeypatch):
    """A list that is not empty once a difference has been looked into."""
    runs, choose = [], jitter.choose_run
    monkeypatch.setattr(jitter, "choose_run", lambda run: runs.append(choose(run)))
    return runs


def new_toy(step, top=HELPER, **parts):
    """One that no cache has."""
    return toy(f"_ = {uuid.uuid4().hex!r}\n{step}", top=top, **parts)


def miscompile(monkeypatch, task, wrong):
    helper = task.step.__globals__["helper"]
    implementation = registry.Implementation(wrong, False, False)
    monkeypatch.setitem(registry._IMPLEMENTATIONS, helper, implementation)


@pytest.mark.parametrize(
    ("step", "shown"),
    [
        ("state.count = helper(state.count)", r"state.count is 2 compiled, and 1 in plain Python"),
        ("state.pos[1] = math.sin(helper(state.x))", r"state.pos\[1\] is"),
        ("state.count = int(helper(max(state.x, 0.0)) * 7.3)", "state.count is"),
        ("state.count += 1\nif state.count == 3: state.x = helper(state.x)", "state.x is"),
    ],
)
def test_a_real_difference_raises_every_time_and_is_not_cached(monkeypatch, tmp_path, step, shown):
    monkeypatch.setenv("BATCHSIM_CACHE_DIR", str(tmp_path))
    task = new_toy(step)
    miscompile(monkeypatch, task, lambda x: x + 2)
    for _ in range(2):
        with pytest.raises(TypeError, match=rf"(?s)not compile.*{shown}.*line.*compiled=False"):
            batchsim.make(task, 3).reset(seed=0)
    assert not list(tmp_path.glob("kernel-*"))
    batchsim.make(task, 3, compiled=False).reset(seed=0)


def test_after_ctrl_c_in_the_check_a_kernel_is_compiled_only_once_more(monkeypatch):
    checks = []

    def check(*_):
        checks.append(1)
        if len(checks) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(cross_check, "cross_check", check)
    task = new_toy("state.x = 3.0")
    with pytest.raises(KeyboardInterrupt):
        batchsim.make(task, 3).reset(seed=0)
    for _ in range(2):
        batchsim.make(task, 3).reset(seed=0)
    assert len(checks) == 2


def test_an_exception_that_compiled_code_misses_raises(monkeypatch):
    task = new_toy("state.x = helper(state.x)", "def helper(x):\n    raise KeyError(7)  # !")
    miscompile(monkeypatch, task, lambda x: x)
    with pytest.raises(TypeError, match=r"plain Python raises KeyError\(7\)") as caught:
        batchsim.make(task, 3).reset(seed=0)
    assert task.marked in str(caught.value)


def test_a_difference_in_vectorised_code_alone_raises(monkeypatch):
    def wrongly(function, width, vectorised=loops.vectorised):
        wide = vectorised(function, width)
        for node in wide.nodes():
            if node.op is Op.BINARY and node.detail == "fmul" and function.name == "advance":
                node.detail = "fadd"
        return wide

    monkeypatch.setattr(loops, "vectorised", wrongly)
    with pytest.raises(TypeError, match=r"state.x is"):
        batchsim.make(new_toy("state.x = state.x * state.x * 0.7"), 1).reset(seed=0)


NEXT_FLOAT = "import math\ndef helper(x):\n    return x * 1.0\n"


@pytest.mark.parametrize(
    "step",
    [
        "x = helper(0.3 + abs(state.x) / 2)\nfor _ in range(200): x = 4 * x * (1 - x)\nstate.x = x",
        "state.count = int(-helper(3.0 + state.x * 0) + 4)",
        "state.flag = all([helper(state.x + k) == state.x + k for k in range(30)])",
        "state.flag = all([helper(state.x + k) <= state.x + k for k in range(2, 22)])",
        "state.flag = any([helper(state.x + k) - (state.x + k) for k in range(2, 22)])",
        "state.flag = any([int(k + 1 - helper(k + state.x * 0)) == 0 for k in range(2, 22)])",
        "state.flag = all([math.ceil(helper(k + state.x * 0)) == k for k in range(2, 22)])",
        "state.flag = all([helper(k + state.x * 0) % 1 == 0 for k in range(2, 22)])",
        "state.flag = all([-helper(k + state.x * 0) // 1 == -k for k in range(2, 22)])",
        "state.flag = all([round(helper(k + 0.5 + state.x * 0)) % 2 == 0 for k in range(2, 22)])",
        "state.x = (helper(state.x) - state.x) * 1e16",
        "if helper(state.x + 2) > state.x + 2: state.count = rng.integers(100) + 1",
        "x = 1.0 + state.x * 0\nwhile x != 9.0: x += 1.0\nstate.flag = helper(x) == 9.0",
    ],
)
def test_a_last_bit_never_raises_whatever_it_grows_to(monkeypatch, jittered, step):
    task = new_toy(step, NEXT_FLOAT)
    miscompile(monkeypatch, task, lambda x: x * (1 + 2**-52))
    batchsim.make(task, 3).reset(seed=0)
    assert jittered


@pytest.mark.parametrize(
    "step",
    [
        "state.count = np.sqrt(state.pos - 1).astype(np.int32)[0]",
        "state.count = (state.pos + 1e12).astype(np.int32)[0]",
        "state.x = np.arctan2(np.clip(-state.pos[0], 0, 1), -1.0)",
        "state.pos = np.linalg.inv(np.array([[state.x * np.nan, 0], [0, 1]]))[1]",
    ],
)
def test_what_numpy_leaves_to_the_processor_never_raises(step):
    env = batchsim.make(new_toy(step), 3)
    env.reset(seed=0)
    assert env.step([0] * 3)[1].tolist() == [1] * 3


def test_rules_that_raise_or_never_end_on_other_actions_still_run(monkeypatch, jittered):
    monkeypatch.setattr(cross_check, "_LEAST_SECONDS_AT_FIRST", 0.2)
    tracer = sys.gettrace()
    for step in ("while action: state.x += 1", "assert not action", "state.pos[9 * action] = 1"):
        env = batchsim.make(new_toy(step, members="check_bounds = False"), 3)
        env.reset(seed=0)
        assert env.step([0] * 3)[1].tolist() == [1] * 3
    assert sys.gettrace() is tracer
    assert not jittered


def test_a_global_that_changes_after_make_is_no_difference():
    task = new_toy("state.x = GAIN", "GAIN = 2.0")
    env = batchsim.make(task, 1)
    task.step.__globals__["GAIN"] = 5.0
    env.reset(seed=0)
    assert env.step([0])[0][0, 0] == 2


def test_the_envs_own_lanes_are_not_touched():
    task = new_toy("state.x += params.speed * rng.random()")
    envs = [batchsim.make(task, 3, speed=[1, 2, 3], compiled=flag) for flag in (True, False)]
    for env in envs:
        env.reset(seed=0)
    np.testing.assert_array_equal(*(env.step([0] * 3)[0] for env in envs))
