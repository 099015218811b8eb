"""Seeded sequences of all public calls, good and bad, by a caller who spoils what they return."""

import contextlib
import copy
import dataclasses
import functools
import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from engine.toys import Walk
from engine.wide import Choir, Clocks, Dice, Relay
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Box, Discrete
from stepping import GAMES, MODES, assert_identical

import batchsim

REFUSALS = (AttributeError, TypeError, ValueError, ResetNeeded)
PROPERTIES = [name for name, each in vars(batchsim.BatchEnv).items() if type(each) is property]
STEPS, DOORS = 5, "MiniGrid-DoorKey-5x5-v0"


def leaves(value):
    """The arrays, numbers and text in anything that a call returns."""
    if isinstance(value, SimpleNamespace) or dataclasses.is_dataclass(value):
        value = {name: item for name, item in vars(value).items() if not name.startswith("_")}
    if isinstance(value, dict | tuple | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif isinstance(value, np.ndarray | np.generic | str | int | float):
        yield value


def alter(array, rng):
    """Change in place what machine code might take for the array's size or type."""
    with contextlib.suppress(ValueError, AttributeError, TypeError):
        match rng.integers(5):
            case 0:
                array.resize([0, 2 * array.size][rng.integers(2)], refcheck=False)
            case 1:
                array.shape = [(-1,), (1, -1), array.shape[::-1]][rng.integers(3)]
            case 2:
                array.dtype = np.uint8
            case 3:
                array.flags.writeable = False


def spoil(value, rng):
    for array in leaves(value):
        if isinstance(array, np.ndarray):
            with contextlib.suppress(ValueError):
                array[...] = 1
            alter(array, rng)


def drawn(rng, world):
    """The arguments of one call."""
    lanes, seed, task = world.env.num_envs, int(rng.integers(2**63)), world.env.task
    world.space.seed(seed)
    values = [2, 0.5, -1, 10**6, rng.integers(1, 3, lanes), batchsim.Uniform(1, 2), np.nan]
    return SimpleNamespace(
        seed=seed,
        reseed=[None, seed][rng.integers(2)],
        actions=world.space.sample(),
        mask=rng.random(lanes) < 0.5,
        lane=int(rng.integers(lanes + 1)),
        name=str(rng.choice([*vars(task.params), *vars(task.state), "num_envs"])),
        value=values[rng.integers(len(values))],
    )


def player(w, a):
    """One of each kind of policy."""
    echo = (a.actions, {"mask": a.mask})
    return [w.policy, w.policy.exploring(a.seed), lambda _: a.actions, lambda _: echo][a.seed % 4]


def collect(w, a):
    infos = [each.name for each in w.env.outputs if each.role == "info"][: a.lane % 3]
    out = w.rollout if a.reseed else None
    w.rollout = batchsim.collect(w.env, player(w, a), STEPS, out, infos=infos)
    return w.rollout


def gae(w, a):
    rollout = collect(w, a)
    values = np.ones(rollout.rewards.shape if rollout.agents is None else rollout.agents.shape)
    return rollout.gae(values, values)


def restore_altered(w, a):
    snapshot = w.env.snapshot()
    for array in snapshot.arrays.values():
        alter(array, np.random.default_rng(a.seed))
    w.env.restore(snapshot)


def through_a_file(w, a):
    w.saved[-1].save(w.folder / "lanes.npz")
    w.env.restore(batchsim.load_snapshot(w.folder / "lanes.npz"))
    w.policy.save(w.folder / "policy.npz")
    w.policy = batchsim.load_policy(w.folder / "policy.npz")


def act(w, a):
    masks = w.env.action_masks() if w.env.has_action_mask else None
    return w.policy(w.env.observations, masks), w.policy.exploring(a.seed)(w.env.observations)


def alter_policy(w, a):
    """Its numbers are the caller's to change, but not its size."""
    policy, seen = pickle.loads(pickle.dumps(w.policy)), w.env.observations
    before = policy(seen)
    for array in (policy.weights, policy.scaling, *leaves(policy.layers())):
        alter(array, np.random.default_rng(a.seed))
    assert_identical(policy(seen), before)


def other_spaces(w, a):
    """On a copy, which may or may not have collected before."""
    env = copy.deepcopy(w.env)
    if a.reseed:
        vars(env).pop("_batchsim_cursor", None)
    name = ["single_observation_space", "single_action_space"][a.lane % 2]
    setattr(env, name, [Discrete(2), Box(0, 1, (1,)), Box(0, 1, (99,), np.uint8)][a.seed % 3])
    with contextlib.suppress(IndexError):
        batchsim.collect(env, player(w, a), STEPS)


def use_sb3(w, a):
    with contextlib.suppress(ImportError):
        env = batchsim.to_sb3(w.env)
        env.seed(a.seed % 2**32)
        return env.reset(), env.step(a.actions)[:3], env.set_attr(a.name, a.value, 0)


# Each takes a world and the drawn arguments, and is named for the public names that it tries.
CALLS = {
    "step": lambda w, a: w.env.step(a.actions),
    "step_batch": lambda w, a: w.env.step_batch(a.actions[::-1]),
    "step, too short": lambda w, a: w.env.step(a.actions[1:]),
    "reset": lambda w, a: w.env.reset(seed=a.reseed, options={"reset_mask": a.mask}),
    "reset_batch, derive_seeds": lambda w, a: w.env.reset_batch(
        batchsim.derive_seeds(a.seed, len(a.mask))
    ),
    "properties": lambda w, a: [
        getattr(w.env, name, None) for name in PROPERTIES if name not in ("settings", *VARYING)
    ],
    "action_masks": lambda w, a: w.env.action_masks(),
    "observe": lambda w, a: w.env.observe(a.lane % 4),
    "lane": lambda w, a: w.env.lane(a.lane),
    "render": lambda w, a: w.env.render(a.lane)[0],
    "slow_lines": lambda w, a: w.env.slow_lines(),
    "get_attr": lambda w, a: w.env.get_attr(a.name),
    "set_attr, Uniform": lambda w, a: w.env.set_attr(a.name, a.value),
    "set_attrs": lambda w, a: w.env.set_attrs({a.name: w.env.get_attr(a.name)[::-1]}),
    "assign": lambda w, a: setattr(w.env, a.name, len(a.mask) + 1),
    "call": lambda w, a: w.env.call(a.name),
    "call_lane": lambda w, a: w.env.call_lane(a.lane, "double"),
    "copy_lanes": lambda w, a: w.env.copy_lanes(a.lane, a.mask, reseed=a.reseed),
    "copy_lanes, in": lambda w, a: w.env.copy_lanes(1, a.mask, from_env=w.other, reseed=a.reseed),
    "copy_lanes, out": lambda w, a: w.other.copy_lanes(a.lane, from_env=w.env),
    "snapshot": lambda w, a: w.saved.append(w.env.snapshot()),
    "restore": lambda w, a: w.env.restore(w.saved[a.seed % len(w.saved)]),
    "restore, altered": restore_altered,
    "pickle": lambda w, a: w.env.restore(pickle.loads(pickle.dumps(w.env)).snapshot()),
    "close": lambda w, a: ((copied := copy.copy(w.env)).close(), copied.snapshot().arrays),
    "collect": collect,
    "gae": gae,
    "evaluate": lambda w, a: batchsim.evaluate(player(w, a), w.env, 3, a.seed, max_steps=10**4),
    "evaluate, a match": lambda w, a: batchsim.evaluate("random", w.env, 3, 0, opponent=w.policy),
    "load_snapshot, load_policy": through_a_file,
    "policy": act,
    "policy, altered": alter_policy,
    "spaces": other_spaces,
    "to_sb3": use_sb3,
}
VARYING = ("num_threads", "threads_in_use")
OFTEN = [*CALLS, *["step"] * 8, *["collect"] * 4]
# These take no env, or copy what they are given. The last test has those of trading.
APART = {"make", "train_ppo", "sweep", "check_task", "from_gymnasium", "to_pettingzoo"}
APART |= {"backtest", "check_lookahead", "load_prices"}


def test_every_public_call_is_among_them():
    def is_public(function):
        return inspect.isfunction(function) and not (function.__doc__ or "").startswith("Internal")

    members = vars(batchsim.BatchEnv) | {name: getattr(batchsim, name) for name in batchsim.__all__}
    public = {name for name, each in members.items() if is_public(each) and name[0] != "_"}
    assert public - APART <= {name for names in CALLS for name in names.split(", ")}


@functools.cache
def policy_for(task, frame_stack):
    env = batchsim.make(task, 2, frame_stack=frame_stack, max_episode_steps=9)
    return batchsim.train_ppo(env, total_steps=1, hidden=(4,), rollout_steps=4).policy


def world_of(task, seed, folder, **options):
    lanes = int(np.random.default_rng(seed).choice([1, 3, 4, 17, 259]))
    options |= {"autoreset_mode": MODES[seed % 3], "frame_stack": 1 + seed % 2}
    env, other = (batchsim.make(task, n, max_episode_steps=9, **options) for n in (lanes, 2))
    env.reset(seed=0), other.reset(seed=0)
    policy, space = policy_for(task, 1 + seed % 2), copy.deepcopy(env.action_space)
    parts = {"saved": [env.snapshot()], "rollout": None, "folder": folder, "space": space}
    return SimpleNamespace(env=env, other=other, policy=policy, **parts)


def outcome(name, world, arguments, refusals=REFUSALS):
    try:
        return CALLS[name](world, copy.deepcopy(arguments))
    except refusals as error:
        return f"{type(error).__name__}: {error}"


def contents(result):
    """With copy=False an array keeps the shape and dtype that its holder gave it, until a reset."""
    return [
        each.tobytes() if isinstance(each, np.ndarray) else repr(each) for each in leaves(result)
    ]


def run_sequence(task, seed, calls, folder):
    """An env whose caller spoils all that it returns stays equal to one that is left alone."""
    rng = np.random.default_rng(seed)
    spoilt = world_of(task, seed, folder, copy=seed % 4 < 2)
    control = world_of(task, seed, folder, num_threads=1)
    for name in rng.choice(OFTEN, calls):
        arguments = drawn(rng, control)
        result = outcome(name, spoilt, arguments)
        assert contents(result) == contents(outcome(name, control, arguments)), name
        spoil(result, rng)
    for name in ("env", "other"):
        assert_identical(*(vars(each)[name].snapshot().arrays for each in (spoilt, control)))


def run_together(task, seed, calls, folder):
    """After two threads have done their worst, the env goes on from a snapshot as ever."""
    shared, control = (world_of(task, seed, folder) for _ in range(2))

    def run(thread):
        rng = np.random.default_rng([seed, thread])
        for name in rng.choice(OFTEN, calls):
            refusals = (*REFUSALS, RuntimeError)  # As for a rollout that the other is filling.
            spoil(outcome(name, shared, drawn(rng, shared), refusals), rng)

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(run, range(2)))
    shared.env.restore(control.saved[0])
    arguments = drawn(np.random.default_rng(seed), control)
    assert contents(outcome("step", shared, arguments)) == contents(
        outcome("step", control, arguments)
    )


@pytest.mark.parametrize(("task", "seed"), [(Relay, 3), ("CartPole-v1", 2)])
def test_any_mix_of_public_calls_leaves_an_env_sound(task, seed, tmp_path):
    run_sequence(task, seed, 150, tmp_path)
    run_together(task, seed, 50, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "task", [Clocks, Relay, Choir, Dice, Walk, "Trading-v0", "Taxi-v4", DOORS, *GAMES]
)
def test_so_do_many_more(task, tmp_path):
    for seed in range(4):
        run_sequence(task, seed, 100, tmp_path)
    run_together(task, 0, 100, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_altered_prices_and_reports_change_no_other_object(seed):
    def prices():
        close = batchsim.trading.scenario(seed, 3, 60)
        return batchsim.Prices(np.arange(60).astype("datetime64[D]"), list("abc"), close, close)

    def even(observations):
        return np.full((len(observations), 3), 0.3)

    def results(given):
        env = batchsim.make("Trading-v0", 2, prices=given, features=given.close, lookback=2)
        report = batchsim.backtest(given, even, fill="next_open")
        return env, (report.nav, report.fills, report.metrics, env.dates, report.dates)

    rng, given = np.random.default_rng(seed), prices()
    (env, shown), (control, wanted) = results(given), results(prices())
    wanted = contents(wanted)
    spoil(shown, rng)
    assert contents(results(given)[1]) == wanted
    spoil(given, rng)
    assert_identical(*(vars(batchsim.evaluate(even, each, 2, 0)) for each in (env, control)))
    with contextlib.suppress(*REFUSALS, IndexError):  # They may now be nonsense, but no worse.
        results(given)
