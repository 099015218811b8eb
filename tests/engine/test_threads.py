"""Threads and processes change no result, and batchsim changes nothing of theirs."""

import contextlib
import importlib.util
import os
import re

import numpy as np
import pytest
from engine.digests import LARGE, digest
from engine.toys import Clock
from processes import run_python
from stepping import (
    FLAT,
    MODES,
    arrays_in,
    assert_identical,
    of_lanes,
    play,
    random_actions,
    unchanged,
)

import batchsim
from batchsim.engine.kernel import runner


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("task", FLAT)
def test_a_lane_is_the_same_in_any_batch_on_any_threads(task, mode):
    lanes = 1031 if task == "Trading-v0" else LARGE
    options = {"autoreset_mode": mode, "frame_stack": 3, "max_episode_steps": 5}
    actions = random_actions(batchsim.make(task, lanes), 12)

    def run(count, threads):
        env = batchsim.make(task, count, num_threads=threads, **options)
        results = [env.reset(seed=0), *play(env, actions[:, :count])]
        assert threads is None or env.threads_in_use == threads
        return results

    serial = run(lanes, 1)
    assert_identical(run(lanes, 2), serial)
    assert_identical(run(lanes, None), serial)
    assert_identical(arrays_in(run(4, 1)), of_lanes(serial, slice(4)))


def test_each_env_has_its_own_threads():
    many, one, few = (
        batchsim.make("CartPole-v1", lanes, num_threads=threads)
        for lanes, threads in [(LARGE, 2), (LARGE, 1), (4, 2)]
    )
    assert [env.num_threads for env in (many, one, few)] == [2, 1, 2]
    assert [env.threads_in_use for env in (many, one, few)] == [2, 1, 1]
    assert digest(threads=10**6) == digest(threads=1)


def test_the_automatic_choice_stays_within_the_usable_cores(monkeypatch):
    monkeypatch.setattr(runner, "usable_cores", lambda: 1)
    env = batchsim.make("CartPole-v1", 70_000)
    env.reset(seed=0)
    for actions in random_actions(env, 60):
        env.step(actions)
        assert env.threads_in_use == 1


@pytest.mark.parametrize("lanes", [LARGE, 40_001])
@pytest.mark.parametrize("place", [0, 0.5, 1])
def test_a_bad_action_on_any_thread_stops_them_all(lanes, place):
    env = batchsim.make("CartPole-v1", lanes, num_threads=2)
    env.reset(seed=0)
    actions, lane = np.ones(lanes, int), int(place * (lanes - 1))
    actions[lane] = 2
    with unchanged(env), pytest.raises(ValueError, match=f"lane {lane}:"):
        env.step(actions)


@pytest.mark.parametrize("broken", [[0], [LARGE // 2], [LARGE - 1], [40, LARGE - 1]])
def test_an_exception_on_any_thread_names_the_first_lane(broken):
    env = batchsim.make(Clock, LARGE, num_threads=2, broken=np.isin(range(LARGE), broken))
    env.reset()
    assert env.threads_in_use == 2
    with pytest.raises(ArithmeticError, match=f"lane {broken[0]} of Clock"):
        env.step(np.zeros(LARGE, int))


# Numba's wheel bundles neither the OpenMP nor the TBB runtime: each is tried where it loads.
def layers():
    yield "workqueue"
    for layer in ("omp", "tbb"):
        with contextlib.suppress(ImportError):
            importlib.import_module(f"numba.np.ufunc.{layer}pool")
            yield layer


@pytest.mark.parametrize("layer", list(layers()))
def test_python_threads_and_forks_get_the_serial_result(layer):
    code = """
        import multiprocessing, os, signal, numba
        from concurrent.futures import ThreadPoolExecutor
        from engine.digests import digest

        def in_child(depth):
            signal.alarm(120)  # A child that hangs ends itself.
            if depth:
                forked(depth - 1)
            print(digest(2), digest(None), flush=True)

        def forked(depth):
            child = multiprocessing.get_context("fork").Process(target=in_child, args=[depth])
            child.start()
            child.join()
            assert child.exitcode == 0, child.exitcode

        digest(1)
        can_fork = hasattr(os, "fork")
        if can_fork:
            forked(1)  # Before the pool starts here, though not in the child.
        print(digest(2), flush=True)
        with ThreadPoolExecutor(3) as threads:
            print(*threads.map(digest, [2, 2, None] * 2), flush=True)
        if can_fork:
            forked(1)
        print(digest(2), flush=True)
        assert numba.threading_layer() == os.environ["NUMBA_THREADING_LAYER"]
    """
    printed = run_python(code, NUMBA_THREADING_LAYER=layer)  # TBB adds remarks of its own.
    digests = re.findall("[0-9a-f]{16}", printed)
    assert digests == [digest(1)] * (16 if hasattr(os, "fork") else 8)


def test_the_start_method_and_numbas_thread_count_are_untouched():
    code = """
        import multiprocessing, numba
        from engine.digests import digest
        digest(1)
        digest(2)
        print(numba.threading_layer() and multiprocessing.get_start_method(allow_none=True))
        multiprocessing.set_start_method("spawn")
        numba.set_num_threads(1)
        digest(2)
        print(multiprocessing.get_start_method(), numba.get_num_threads())
    """
    assert run_python(code).split() == ["None", "spawn", "1"]


def test_torchs_thread_count_is_untouched():
    if not importlib.util.find_spec("torch"):
        pytest.skip("needs torch")
    code = """
        import torch
        torch.set_num_threads(1)
        from engine.digests import digest
        for count in (1, 3):
            digest(2)
            print(torch.get_num_threads() == count)
            torch.set_num_threads(3)
    """
    assert run_python(code).split() == ["True", "True"]
