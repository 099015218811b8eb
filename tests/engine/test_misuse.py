"""No public call crashes the process, is read as something else, or is taken and then ignored."""

import copy
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from engine.digests import LARGE
from engine.toys import Walk
from engine.wide import Dice
from gymnasium.vector import AutoresetMode
from processes import run_python
from stepping import assert_identical, unchanged

import batchsim
from batchsim.interop.single import SingleEnv

DAYS = np.arange(3).astype("datetime64[D]")
PRICES = batchsim.Prices(DAYS, ["a", "b"], [[100, 50], [101, 51], [99, 52]])


def started(task, lanes=4, **options):
    env = batchsim.make(task, lanes, **{"compiled": False} | options)
    env.reset(seed=0)
    return env


@pytest.mark.parametrize(
    ("task", "name", "value"),
    [
        (Dice, "num_envs", 5_000_000),
        (Dice, "autoreset_mode", AutoresetMode.SAME_STEP),
        (Dice, "task", Walk()),
        (Dice, "frame_stack", 9),
        (Dice, "scale", 2.0),
        (Dice, "state", np.zeros(4)),
        (Dice, "sides", np.ones(6)),
        (Dice, "scael", 2.0),
        (Dice, "max_steps", 3),
        (Dice, "_max_episode_steps", 3),
        (Dice, "exact", True),
        (Dice, "copy", False),
        (Dice, "render_fps", 3),
        (Dice, "seed", 3),
        (Dice, "np_random", np.random.default_rng(0)),
        ("CartPole-v1", "theta_threshold_radians", 1.0),
        ("CartPole-v1", "state", np.zeros((4, 4))),
        ("CartPole-v1", "high", 0.5),
        ("Pendulum-v1", "max_torque", 0.5),
        ("Pendulum-v1", "state", np.zeros(2)),
        ("Acrobot-v1", "LINK_MASS_1", 3.0),
        ("MountainCar-v0", "max_speed", 0.001),
        ("Taxi-v4", "P", {}),
        ("MiniGrid-Empty-5x5-v0", "max_steps", 3),
        ("MiniGrid-Empty-5x5-v0", "agent_view_size", 3),
        ("Trading-v0", "costs", "none"),
    ],
)
def test_an_assignment_that_would_change_nothing_raises(task, name, value):
    env = started(task)
    with unchanged(env), pytest.raises(AttributeError, match=name):
        setattr(env, name, value)


@pytest.mark.parametrize(
    "copied", [lambda env: env, copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))]
)
def test_a_change_to_an_envs_task_is_refused(copied):
    task = copied(started(Dice)).task
    for holder, name in [
        (task.params, "scale"),
        (task.state, "total"),
        (task, "max_episode_steps"),
        (task, "kept"),
    ]:
        with pytest.raises(AttributeError, match=f"setting {name}"):
            setattr(holder, name, 5)
    assert started(task, 1).get_attr("scale")[0] == 1


def test_a_function_of_the_task_cannot_make_that_change_either():
    class Hurried(Dice):
        def hurry(self):
            self.max_episode_steps = 2

    with pytest.raises(AttributeError, match="setting max_episode_steps"):
        started(Hurried).call("hurry")


def test_a_callers_own_task_can_be_changed_for_the_next_env():
    for task in (Dice(), copy.deepcopy(started(Dice).task)):
        before = started(task, 1)
        task.params.scale, task.max_episode_steps, task.tables.sides[0] = 2.0, 5, 3
        after = started(task, 1)
        assert [(e.get_attr("scale")[0], e.max_episode_steps) for e in (before, after)] == [
            (1, None),
            (2, 5),
        ]


def test_a_callers_own_attributes_are_kept():
    env = started("CartPole-v1")
    env.label, env.render_mode, env.num_envs, env.spec = "mine", "rgb_array", 4, None
    env.n_envs, env.num_agents, env.max_steps = 4, 1, 500  # These are true.
    assert copy.deepcopy(env).label == "mine"


@pytest.mark.parametrize("seed", [7, 2**100, [7, 1, 2, 3], np.int64(7)])
def test_a_seed_seeds_np_random_and_a_plain_reset_leaves_it(seed):
    env, first = started(Dice), seed[0] if isinstance(seed, list) else int(seed)
    env.reset(seed=seed)
    draws = [env.np_random.random(), env.reset() and env.np_random.random()]
    assert (draws, env.np_random_seed) == (np.random.default_rng(first).random(2).tolist(), first)


@pytest.mark.parametrize("lanes", [3, 4])
def test_a_value_of_a_fields_own_shape_is_for_all_lanes(lanes):
    env = started(Dice, lanes, weights=[1, 1, 1, 0.5])
    assert env.get_attr("weights").tolist() == [[1, 1, 1, 0.5]] * lanes
    env.set_attr("weights", np.arange(4))
    assert env.get_attr("weights").tolist() == [[0, 1, 2, 3]] * lanes


def test_a_list_of_large_and_small_integers_is_not_rounded():
    task = type("Keyed", (Dice,), {"Params": type("Params", (Dice.Params,), {"key": np.uint64(0)})})
    assert started(task, 2, key=[1, 2**63 + 1]).get_attr("key").tolist() == [1, 2**63 + 1]


def gap(values):
    return np.ma.array(values, mask=np.arange(np.size(values)).reshape(np.shape(values)) == 1)


@pytest.mark.parametrize(
    "call",
    [
        lambda env: env.step(gap(np.zeros((2, 2)))),
        lambda env: env.step([[0.0, 0.0], gap([0.0, 0.0])]),
        lambda env: env.step([[0.0, 0.0], [0.0, np.ma.masked]]),
        lambda env: env.reset(seed=gap([1, 2])),
        lambda env: env.reset(options={"reset_mask": gap([True, True])}),
        lambda env: env.set_attr("wind", gap([1.0, 2.0])),
        lambda env: env.copy_lanes(gap([1, 0])),
        lambda env: env.copy_lanes(0, reseed=gap([1, 2])),
        lambda env: batchsim.evaluate("random", env, 1, seed=np.ma.array(1, mask=True)),
        lambda env: batchsim.collect(env, lambda seen: (np.zeros((2, 2)), {"v": gap([1, 2])}), 1),
        lambda env: batchsim.make("Trading-v0", prices=gap(PRICES.close)),
        lambda env: batchsim.make("Trading-v0", prices=PRICES, features=gap(PRICES.close)),
        lambda env: batchsim.make("Trading-v0", prices=PRICES, cash_rate=gap([0.01] * 3)),
        lambda env: batchsim.backtest(PRICES, benchmark=gap([100.0, 101.0, 102.0])),
        lambda env: batchsim.Items(gap([[0], [1]])),
        lambda env: batchsim.Prices(DAYS, ["a"], gap([1.0, 2.0, 3.0])),
        lambda env: batchsim.Prices(gap(DAYS), ["a"], [1.0, 2.0, 3.0]),
        lambda env: batchsim.Prices(DAYS, ["a"], [1.0, 2.0, 3.0], tradable=gap([True] * 3)),
        lambda env: batchsim.backtest(PRICES, lambda seen: gap([0.5, 0.5]), compiled=False),
        lambda env: SingleEnv(Walk, compiled=False).step([0.0, np.ma.masked]),
        lambda env: SingleEnv(Dice, compiled=False).weights.__setitem__(..., gap(np.ones(4))),
        lambda env: batchsim.make(Walk, 2, wind=gap([1.0, 2.0])),
        lambda env: batchsim.make(Walk, rescale_action=(0, gap([1.0, 2.0]))),
    ],
)
def test_what_lies_under_a_mask_is_never_read(call):
    env = started(Walk, 2)
    with unchanged(env), pytest.raises(ValueError, match="no masked entries"):
        call(env)
    env.step(np.ma.zeros((2, 2)))


def test_a_mask_that_looks_ahead_is_found():
    def above_the_mean(prices):
        return np.ma.masked_greater(prices.close, prices.close.mean(axis=0))

    with pytest.raises(ValueError, match="later"):
        batchsim.check_lookahead(above_the_mean, PRICES)


def test_what_a_function_of_the_task_assigns_takes_effect():
    env = started(Dice, 3, scale=batchsim.Uniform(1, 2))
    env.call("set_scale", 0.25)
    assert env.call(name="scale") == (0.25,) * 3
    assert env.call_lane(1, "double") == 0.5
    env.reset()
    assert env.get_attr("scale").tolist() == [0.25, 0.5, 0.25]
    assert env.get_attr("weights")[:, 0].tolist() == [1, 2, 1]
    assert env.task.params.scale == 1


def test_a_function_that_answers_changes_the_lanes_too():
    env = started(Dice, 2, frame_stack=2)
    env.call("add", 1.0)
    assert env.observations.tolist() == [[1, 1]] * 2
    assert env.call("add", 2.0, answer=True) == (3, 3)
    assert env.observations.tolist() == [[3, 3]] * 2


def test_a_copy_of_a_lane_cannot_be_mistaken_for_the_lane():
    lane = started(Dice).lane(0)
    with pytest.raises(AttributeError, match="set_attr"):
        lane.params.scale = 2.0
    with pytest.raises(ValueError, match="read-only"):
        lane.params.weights[0] = 2.0
    copy.deepcopy(lane.params).scale = 2.0


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (("set_scale", np.nan), ValueError, "cannot be nan"),
        (("set_scale", [1, 2, 3, 4]), ValueError, r"has shape \(\)"),
        (("set_scale", "high"), TypeError, "numbers"),
        (("scale", 2.0), TypeError, "set_attr changes it"),
        (("load",), ValueError, "read-only"),
        (("swap",), TypeError, "Tables"),
        (("misspell",), AttributeError, "'total'"),
    ],
)
def test_what_it_cannot_assign_raises(call, error, words):
    env = started(Dice)
    with unchanged(env), pytest.raises(error, match=words):
        env.call(*call)


def test_calls_from_several_threads_take_effect_one_after_another():
    env, control = (started("CartPole-v1", LARGE, compiled=True) for _ in range(2))
    actions, done = np.ones(LARGE, int), threading.Event()

    def meddle():
        while not done.is_set():
            env.set_attr("gravity", np.full(LARGE, 9.8))  # Each of these replaces the column.
            env.set_attr("gravity", 9.8)
            env.snapshot()

    with ThreadPoolExecutor(3) as threads:
        meddling = threads.submit(meddle)
        try:
            list(threads.map(lambda _: env.step(actions), range(100)))
        finally:
            done.set()
        meddling.result()
    for _ in range(100):
        control.step(actions)
    assert_identical(env.observations, control.observations)


@pytest.mark.slow
@pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="the pool has one thread")
def test_numbas_own_thread_count_is_honoured():
    code = """
        import numba, numpy as np, psutil, batchsim

        def busy_threads():
            def seconds():
                return {t.id: t.user_time + t.system_time for t in psutil.Process().threads()}

            before = seconds()
            while sum(seconds().values()) - sum(before.values()) < 0.3:
                env.step(actions)
            return sum(spent - before.get(each, 0) > 0.05 for each, spent in seconds().items())

        env, actions = batchsim.make("CartPole-v1", 10**6, num_threads=2), np.ones(10**6, int)
        env.reset(seed=0)
        for count in (1, 2):
            numba.set_num_threads(count)
            print(env.threads_in_use, busy_threads(), numba.get_num_threads())
    """
    assert run_python(code, OMP_WAIT_POLICY="passive").split() == list("111222")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_waits_for_another_threads_call():
    code = """
        import os, signal, threading, time, batchsim
        from engine.wide import Dice

        class Slow(Dice):
            def dawdle(params):
                begun.set()
                time.sleep(0.2)
                params.scale = 2.0

        begun, env = threading.Event(), batchsim.make(Slow, compiled=False)
        env.reset(seed=0)
        threading.Thread(target=env.call, args=["dawdle"]).start()
        begun.wait()
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
        signal.alarm(20)
        stepping = threading.Thread(target=lambda: print(env.get_attr("scale"), env.step([0])[1]))
        stepping.start()
        stepping.join()
    """
    in_child, in_parent = run_python(code).splitlines()
    assert in_child == in_parent
    assert in_child.startswith("[2.]")
