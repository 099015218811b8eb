"""A one-dimensional Box keeps the dtype that its task declares."""

import numpy as np
import pytest
from engine.vectors import Calendar, Reel, TurnReel, edges
from gymnasium.spaces import Box
from modes import COMPILED
from stepping import assert_identical
from tasks.cells import toy

import batchsim
from batchsim.interop.single import SingleEnv

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = [*INTEGERS, "bool", "float16", "float32", "float64"]


def frames_of(dtype):
    return edges(dtype)[[[0, 1], [1, 1], [1, 0]]]


@pytest.mark.parametrize("compiled", COMPILED)
@pytest.mark.parametrize("dtype", DTYPES)
def test_stacks_and_final_observations_keep_every_digit(dtype, compiled):
    frames = frames_of(dtype)
    options = {"frame_stack": 2, "autoreset_mode": "same_step", "compiled": compiled}
    env = batchsim.make(Reel, frames=frames, dtype=dtype, **options)
    assert env.single_observation_space.dtype == dtype
    assert_identical(env.reset()[0], frames[[0, 0]].reshape(1, 4))
    assert_identical(env.step([0])[0], frames[[0, 1]].reshape(1, 4))
    observations, *_, info = env.step([0])
    assert_identical(info["final_obs"], frames[[1, 2]].reshape(1, 4))
    assert observations in env.observation_space


@pytest.mark.parametrize("compiled", COMPILED)
@pytest.mark.parametrize("dtype", ["int64", "float16"])
def test_each_agent_keeps_it(dtype, compiled):
    frames = frames_of(dtype)
    options = {"frames": frames, "dtype": dtype, "compiled": compiled}
    env = batchsim.make(Reel, agents=batchsim.Agents(2), **options)
    assert_identical(env.reset()[0], frames[None, [0, 0]])
    env = batchsim.make(TurnReel, agents=batchsim.Agents(2, take_turns=True), **options)
    env.reset()
    assert_identical(env.step([0])[0], frames[[1]])


@pytest.mark.parametrize("compiled", COMPILED)
@pytest.mark.parametrize("agents", [None, batchsim.Agents(2)])
def test_a_tuple_of_mixed_types_rounds_no_integer(agents, compiled):
    class Mixed(Calendar):
        observation_space = Box(0, 2**64 - 1, (4,), np.uint64)

        class State(Calendar.State):
            key: np.uint64 = 2**64 - 3

        def observe(state):
            return state.key, state.time, 2.0, state.time / 2

    Mixed.agents = agents
    env = batchsim.make(Mixed, compiled=compiled)
    assert env.reset()[0].reshape(-1, 4)[-1].tolist() == [2**64 - 3, 0, 2, 0]
    with pytest.raises(ValueError, match="observation_space, of uint64, cannot hold"):
        env.step(env.action_space.sample())


@pytest.mark.parametrize("compiled", COMPILED)
@pytest.mark.parametrize("value", [0.5, 256, -1])
def test_a_number_that_the_dtype_cannot_hold_is_refused(value, compiled):
    env = batchsim.make(Reel, frames=[[float(value)]] * 2, dtype="uint8", compiled=compiled)
    with pytest.raises(ValueError, match="observation_space, of uint8, cannot hold"):
        env.reset()


@pytest.mark.parametrize("dtype", ["uint64", "bool", "float16", "float64"])
def test_check_task_passes_it(dtype):
    batchsim.check_task(Reel, steps=4, frames=frames_of(dtype), dtype=dtype)


def test_check_task_sees_one_above_a_large_bound():
    class Narrow(Calendar):
        observation_space = Box(0, 20240130, (2,), np.int64)

    with pytest.raises(ValueError, match=r"is 20240131, but observation_space allows"):
        batchsim.check_task(Narrow)


@pytest.mark.skipif(np.dtype(np.longdouble).itemsize == 8, reason="it is float64 here")
def test_a_float_wider_than_float64_is_refused():
    with pytest.raises(TypeError, match=r"observation_space cannot hold float.*declare float64"):
        batchsim.make(Reel, frames=[[0.0]], dtype=np.longdouble)


def test_the_adapters_keep_it():
    wanted = np.int64([20240131, 0])
    assert_identical(SingleEnv(Calendar).reset()[0], wanted)
    pytest.importorskip("pettingzoo")
    pair = type("Pair", (Calendar,), {"agents": batchsim.Agents(2)})
    assert_identical(list(batchsim.to_pettingzoo(pair).reset()[0].values()), [wanted] * 2)
    pytest.importorskip("stable_baselines3")
    batch = batchsim.make(Calendar, autoreset_mode="same_step")
    assert_identical(batchsim.to_sb3(batch).reset()[0], wanted)


def filling(body, space, compiled, agents=None):
    members = f"observation_space = {space}\nagents = {agents}"
    task = toy(
        observe=body, reset="state.x = 1", members=members, top="from gymnasium import spaces"
    )
    return batchsim.make(task, compiled=compiled).reset()[0]


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(
    ("space", "agents", "body"),
    [
        ("Box(0, 9, (2,), int)", None, "out[0] = state.x / 2"),
        ("Box(0, 255, (2, 2), np.uint8)", None, "out[0][1] = np.int64(state.x * 300)"),
        ("Box(0, 1, (2,), bool)", None, "out[:] = [0, state.x * 2]"),
        ("Box(0, 9, (2,), int)", "batchsim.Agents(2)", "out[...] = state.pos + state.x / 2"),
        ("spaces.Dict(a=Box(0, 9, (2,), int))", None, "out['a'][1] += state.x / 2"),
    ],
)
def test_out_refuses_what_its_dtype_would_change(space, agents, body, compiled):
    with pytest.raises(ValueError, match=r"cannot hold a number put in out \(<cell>, line"):
        filling(body, space, compiled, agents)


@pytest.mark.parametrize("compiled", [True, False])
def test_out_takes_what_it_holds_and_its_copies_are_ordinary_arrays(compiled):
    body = """
        out[:3] = 2**60 + 1, state.x, True
        out[out == 1] += 2
        spare = out.copy()
        spare[0] = state.x * 2.5
        out[3] = spare[0] + (out[1:3] * 2).sum()
    """
    assert filling(body, "Box(0, 2**62, (4,), int)", compiled).tolist() == [[2**60 + 1, 3, 3, 14]]
