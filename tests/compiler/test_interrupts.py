"""Ctrl-C stops rules that do not end, and deep calls raise before the stack runs out."""

import pytest
from processes import run_python
from tasks.cells import run_cell, toy

import batchsim
from batchsim.compiler.ir import passes
from batchsim.compiler.ir.long_loops import long_loops

HEAD = """
import os, signal, sys, threading, time
import numpy as np
from gymnasium.spaces import Box, Discrete
import batchsim

def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

class Endless(batchsim.Task):
    observation_space, action_space = Box(0, 1, (64,)), Discrete(6)

    class State:
        x: float = 0.5
        board = np.ones(4)

    def reset(state):
        pass

    def observe(out):
        out[:] = 0

    def step(state, action, rng):
        if action == 1:
            while state.board[rng.integers(4)]:
                pass
        elif action == 2:
            for _ in range(10**17 * action):
                state.x = 3.9 * state.x * (1 - state.x)
        elif action == 3:
            for _ in range(60_000):
                for _ in range(60_000):
                    for _ in range(60_000):
                        state.x = 3.9 * state.x * (1 - state.x)
        elif action == 4:
            state.x = fibonacci(20 * action)
        return 1.0, False

class Vectorised(Endless):
    def step(state, action):
        while action and state.x >= 0:
            state.x = 3.9 * state.x * (1 - state.x)
        return 1.0, False

def stopped(env, actions, interrupt, after=0.4):
    env.reset(seed=0)
    threading.Timer(after, interrupt).start()
    try:
        env.step(actions)
    except KeyboardInterrupt as error:
        assert "needs a reset" in error.__notes__[0]
    else:
        raise AssertionError("it ended")
    try:
        env.step(np.zeros(env.num_envs, int))
    except Exception as error:
        assert "call reset()" in str(error)
    else:
        raise AssertionError("half a step was kept")
    env.reset(seed=0)
    assert env.step(np.zeros(env.num_envs, int))[1].all()

def ctrl_c():
    signal.raise_signal(signal.SIGINT)
"""


def test_every_kind_of_endless_rule_stops_and_the_env_goes_on_after_a_reset():
    code = """
    import _thread
    env = batchsim.make(Endless, 1)
    for action in (1, 2, 3, 4):
        stopped(env, [action], ctrl_c if action % 2 else _thread.interrupt_main)
    stopped(batchsim.make(Endless, 1, compiled=False), [1], ctrl_c)
    env = batchsim.make(Vectorised, 16)
    assert not env.slow_lines()
    stopped(env, [1] * 16, ctrl_c)
    print("stopped")
    """
    assert run_python(HEAD + "if True:" + code) == "stopped"


def test_ctrl_c_in_vectorised_code_is_not_lost_if_the_lanes_then_end_one_by_one():
    code = """
    from batchsim.engine import stepper
    from batchsim.engine.kernel import loops

    def endlessly(function, width, vectorised=loops.vectorised):
        wide = vectorised(function, width)
        for node in wide.nodes():
            if node.detail == "fadd" and function.name == "advance":
                node.detail = "fsub"
        return wide

    loops.vectorised, stepper._cross_check = endlessly, lambda *_: None
    END = 5000 + np.random.default_rng().random()  # No cache has this kernel.

    class Long(Endless):
        def step(state, action):
            while action and state.x < END:
                state.x += 1.0
            return 1.0, False

    stopped(batchsim.make(Long, 16), [1] * 16, ctrl_c)
    print("stopped")
    """
    assert run_python(HEAD + "if True:" + code) == "stopped"


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_a_rule_that_is_endless_only_on_another_thread_stops(layer):
    code = """
    env = batchsim.make(Endless, 64, num_threads=2)
    env.reset(seed=0)
    env.step([0] * 64)
    assert env.threads_in_use == 2
    stopped(env, [0] * 63 + [1], ctrl_c, after=2.0)
    print("stopped")
    """
    variables = {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": 2}
    assert run_python(HEAD + "if True:" + code, **variables) == "stopped"


def test_a_signals_own_handler_decides_whether_a_rule_stops():
    code = """
    presses = []
    def handler(*_):
        presses.append(1)
        if len(presses) == 2:
            raise TimeoutError
        threading.Timer(0.1, ctrl_c).start()
    env = batchsim.make(Endless, 1)
    env.reset(seed=0)
    signal.signal(signal.SIGINT, handler)
    threading.Timer(0.1, ctrl_c).start()
    try:
        env.step([1])
    except TimeoutError:
        print(len(presses))
    """
    assert run_python(HEAD + "if True:" + code) == "2"


LOOPS = """
import numpy as np
from gymnasium.spaces import Box, Discrete
import batchsim

class Loops(batchsim.Task):
    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)
    class State:
        a = np.zeros((100, 100))
    def reset(): pass
    def observe(): return 0.0
    def step(state, action):
        state.a *= 0.5
        for i in range(200):
            state.a[i % 100, action] += i
        state.a[0, : action + 30] += 1
        return 0.0, False
"""


def test_loops_over_arrays_and_short_counts_do_not_poll():
    env = batchsim.make(run_cell(LOOPS, "Loops"))
    entry = env._stepper.runner.program(env._stepper.actions.dtype).translation.entry
    functions = {function.name: function for function in passes.finished(entry)}
    assert "must_stop" not in functions
    assert long_loops(functions["advance"]) == []


DEEP = """
import threading
import numpy as np
from gymnasium.spaces import Box, Discrete
import batchsim

def down(n, a, b, c):
    if n == 0:
        return a
    {locals}
    return down(n - 1, a, b, c) + {uses}

class Deep(batchsim.Task):
    observation_space, action_space = Box(0, 1, (1,)), Discrete(2000)
    def reset(): pass
    def observe(): return 0.0
    def step(action, rng):
        return down(action, 1.0, rng.random(), rng.random()) * 0 + action, False

env = batchsim.make(Deep, 1)
env.reset(seed=0)

def outcome(depth):
    env.reset(seed=0)
    try:
        print(int(env.step([depth])[1][0]))
    except RecursionError as error:
        print("stack" if "stack" in str(error) else "limit")

for size in (512, 4096):
    threading.stack_size(size * 1024)
    for depth in (50, 900, 1500):
        thread = threading.Thread(target=outcome, args=(depth,))
        thread.start()
        thread.join()
"""


def test_recursion_raises_where_the_threads_stack_would_end():
    names = [f"x{n}" for n in range(100)]
    draws = "; ".join(f"{name} = np.sqrt(b + n * {k + 1})" for k, name in enumerate(names))
    # Each is needed again after the call, so it takes room in every frame.
    code = DEEP.format(locals=draws, uses=" + ".join(names))
    found = run_python(code).split()
    assert found[0] == "50"
    assert found[1] in ("stack", "900")  # Windows may give a thread more than it asks for.
    assert found[2:] in (["stack", "50", "900", "limit"], ["limit", "50", "900", "limit"])


CHAIN = """
from gymnasium.spaces import Box, Discrete
import batchsim

def h0(x): return x
def count(n, x): return count(n - 1, x) + 1 if n else x
{helpers}

class Chain(batchsim.Task):
    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)
    def reset(): pass
    def observe(): return 0.0
    def step(action): return h{depth}(action) + count(500, 0), False
"""


def _chain(depth):
    helpers = "".join(f"def h{n + 1}(x): return h{n}(x) + 1\n" for n in range(depth))
    env = batchsim.make(run_cell(CHAIN.format(helpers=helpers, depth=depth), "Chain"))
    env.reset(seed=0)
    return env


def test_a_long_chain_of_helpers_compiles_or_is_refused_with_a_line():
    assert _chain(120).step([1])[1] == [621]
    with pytest.raises(TypeError, match=r"nested more than 150 deep.*line \d+"):
        _chain(900)


def test_a_closure_that_was_made_outside_the_rules_may_call_itself():
    top = """
        def counter(gain):
            def count(n):
                return gain + count(n - 1) if n else 0
            return count
        count = counter(3)
    """
    env = batchsim.make(toy(top=top, outcome="count(7 * action), False"))
    env.reset(seed=0)
    assert env.step([1])[1] == [21]
