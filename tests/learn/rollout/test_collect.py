"""`collect`, on every kind of env and in every mode."""

import copy
import itertools
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers.vector import TransformObservation
from learn.toys import KINDS, Clock, Protocol, assert_same_rollouts, clocks, zeros

import batchsim
from batchsim.engine.protocol import MODES

every_kind = pytest.mark.parametrize("kind", KINDS)
every_mode = pytest.mark.parametrize("mode", MODES)


def started(task="CartPole-v1", lanes=5, seed=3, **options):
    env = batchsim.make(task, lanes, **options)
    env.reset(seed=seed)
    return env


def lean(observations):
    return (observations[:, 2] > 0).astype(int)


@every_kind
def test_reset_rows_are_not_valid(kind):
    rollout = batchsim.collect(clocks(kind, [3]), zeros, 8)
    assert rollout.valid[:, 0].tolist() == [1, 1, 1, 0, 1, 1, 1, 0]
    assert rollout.first[:, 0].tolist() == [1, 0, 0, 0, 1, 0, 0, 0]
    assert rollout.rewards[:, 0].tolist() == rollout.valid[:, 0].tolist()


@every_kind
@every_mode
def test_episodes_are_counted_across_rollouts(kind, mode):
    env, returns, lengths = clocks(kind, [5, 5], mode), [], []
    for steps in (3, 1, 7, 2, 11):
        rollout = batchsim.collect(env, zeros, steps)
        returns += rollout.episode_returns.tolist()
        lengths += rollout.episode_lengths.tolist()
        real = rollout.valid
        assert (rollout.next_observations[real, 0] == rollout.observations[real, 0] + 1).all()
        assert (rollout.terminated == (rollout.next_observations[..., 0] == 5))[real].all()
        assert (rollout.first == (rollout.observations[..., 0] == 0)).all()
    assert returns == lengths == [5] * 8


@every_mode
def test_equals_the_same_loop_on_gymnasium(mode):
    reference = gymnasium.make_vec(
        "CartPole-v1", 5, "sync", vector_kwargs={"autoreset_mode": MODES[mode]}
    )
    reference.reset(seed=3)
    env = started(autoreset_mode=mode, exact=True)
    for steps in (90, 45):
        rollout = batchsim.collect(env, lean, steps)
        assert_same_rollouts(rollout, batchsim.collect(reference, lean, steps))
        assert len(rollout.episode_returns)


def test_modes_give_the_same_transitions():
    def transitions(mode):
        rollout = batchsim.collect(started(lanes=1, autoreset_mode=mode), lean, 150)
        both = np.concatenate([rollout.observations, rollout.next_observations], axis=2)
        return both[rollout.valid][:140]

    np.testing.assert_array_equal(transitions("next_step"), transitions("same_step"))
    np.testing.assert_array_equal(transitions("next_step"), transitions("disabled"))


@every_mode
@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_the_compiled_rollout_equals_a_python_loop(task, mode):
    options = {"autoreset_mode": mode, "frame_stack": 2, "max_episode_steps": 25}
    policy = batchsim.train_ppo(task, total_steps=1, frame_stack=2).policy
    for make_player in (lambda: policy, lambda: policy.exploring(9).hold_noise(3)):
        compiled, direct, wrapped = (started(task, 37, **options) for _ in range(3))
        wrapped = gymnasium.vector.VectorWrapper(wrapped)
        one, two, three = (make_player() for _ in range(3))
        for steps in (25, 40):
            rollout = batchsim.collect(compiled, one, steps)
            assert_same_rollouts(rollout, batchsim.collect(direct, two.__call__, steps))
            assert_same_rollouts(rollout, batchsim.collect(wrapped, three, steps))


@pytest.mark.slow
@every_mode
@pytest.mark.parametrize("threads", [1, 2])
def test_recording_on_the_env_s_threads_equals_a_python_loop(mode, threads):
    dtypes = itertools.cycle([np.int64] * 10 + [np.int32] * 2 + [np.float64] * 2 + [bool] * 2)
    env, plain = (started(lanes=9001, autoreset_mode=mode, num_threads=threads) for _ in range(2))
    plain, rollout = gymnasium.vector.VectorWrapper(plain), None
    for _ in range(3):
        rollout = batchsim.collect(env, lambda seen: lean(seen).astype(next(dtypes)), 37, rollout)
        assert_same_rollouts(rollout, batchsim.collect(plain, lean, 37))
        assert len(rollout.episode_returns)


def test_shards_draw_what_the_whole_batch_would():
    policy = batchsim.train_ppo("Pendulum-v1", total_steps=1, hidden=(32, 32)).policy
    # Large enough to be shared among threads.
    whole = batchsim.collect(started("Pendulum-v1", 3000, seed=0), policy.exploring(4), 60)
    shard = started("Pendulum-v1", 7, seed=2990)
    batchsim.collect(shard, policy.exploring(4, first_lane=2990), 20)
    part = batchsim.collect(shard, policy.exploring(4, first_lane=2990, step=20), 40)
    np.testing.assert_array_equal(part.actions, whole.actions[20:, 2990:2997])
    np.testing.assert_array_equal(part.rewards, whole.rewards[20:, 2990:2997])


def test_a_reused_rollout_follows_the_player_that_it_is_given():
    policy = batchsim.train_ppo("Pendulum-v1", total_steps=1, hidden=(4,)).policy
    env, control = started("Pendulum-v1"), started("Pendulum-v1")
    rollout = None
    for seed in (None, 1, 2, None):
        own, same = (policy if seed is None else policy.exploring(seed) for _ in range(2))
        rollout = batchsim.collect(env, own, 6, out=rollout)
        assert_same_rollouts(rollout, batchsim.collect(control, same, 6))
    with pytest.raises(ValueError, match="trained"):
        batchsim.collect(started("CartPole-v1"), policy, 6)


@pytest.mark.parametrize("kind", ["batchsim", "from_gymnasium", "sync", "wrapped"])
def test_goes_on_from_steps_and_resets_made_outside(kind):
    env = clocks(kind, [4])
    env.reset()
    env.step(np.array([0]))
    assert batchsim.collect(env, zeros, 2).observations[:, 0, 0].tolist() == [1, 2]
    env.reset()
    rollout = batchsim.collect(env, zeros, 4)
    assert rollout.observations[:, 0, 0].tolist() == [0, 1, 2, 3]
    assert rollout.episode_lengths.tolist() == [4]


def test_an_env_that_hides_its_observations_is_reset_when_it_has_moved():
    env = TransformObservation(clocks("batchsim", [9]), lambda seen: 2 * seen)
    assert batchsim.collect(env, zeros, 2).observations[:, 0, 0].tolist() == [0, 2]
    assert batchsim.collect(env, zeros, 2).observations[:, 0, 0].tolist() == [4, 6]
    env.reset()
    assert batchsim.collect(env, zeros, 2).observations[:, 0, 0].tolist() == [0, 2]


def test_lanes_wait_where_there_is_no_masked_reset():
    rollout = batchsim.collect(clocks("protocol", [1, 3], "disabled"), zeros, 4)
    assert rollout.valid.T.tolist() == [[1, 0, 0, 1], [1, 1, 1, 1]]
    assert rollout.episode_lengths.tolist() == [1, 3, 1]


@every_kind
@every_mode
def test_a_recurrent_policy_is_told_of_new_episodes(kind, mode):
    memory = np.full(2, 99)

    def policy(observations, first):
        memory[:] = np.where(first, 0, memory + 1)
        return zeros(observations), {"memory": memory}

    rollout = batchsim.collect(clocks(kind, [3, 3], mode), policy, 9)
    np.testing.assert_array_equal(rollout.extras["memory"], rollout.observations[..., 0])


@every_mode
def test_out_is_written_over(mode):
    def policy(observations):
        return lean(observations), {"angle": observations[:, 2]}

    env, control = started(autoreset_mode=mode), started(autoreset_mode=mode)
    rollout = batchsim.collect(env, policy, 30)
    arrays = rollout.observations, rollout.actions, rollout.extras["angle"]
    rollout.rewards = rollout.rewards[:1] / 2
    batchsim.collect(control, policy, 30)
    assert batchsim.collect(env, policy, 30, out=rollout) is rollout
    assert_same_rollouts(rollout, batchsim.collect(control, policy, 30))
    assert [id(array) for array in arrays] == [
        id(array) for array in (rollout.observations, rollout.actions, rollout.extras["angle"])
    ]


def test_an_out_that_is_being_filled_is_refused():
    rollout = batchsim.collect(started(), lean, 4)
    with pytest.raises(RuntimeError, match="another call is filling"):
        batchsim.collect(
            started(), lambda _: batchsim.collect(started(), lean, 4, rollout), 4, rollout
        )
    assert_same_rollouts(*(batchsim.collect(started(), lean, 4, out) for out in (rollout, None)))


def test_a_space_that_was_given_another_dtype_gets_the_same_numbers():
    env = started()
    env.single_observation_space.dtype = np.dtype(np.float64)
    got, wanted = (batchsim.collect(each, lean, 30).observations for each in (env, started()))
    np.testing.assert_array_equal(got, wanted.astype(np.float64), strict=True)


def test_an_out_that_does_not_fit_is_refused():
    rollout = batchsim.collect(started(), lean, 4)
    for env, steps in ((started(), 5), (started(lanes=6), 4), (started(frame_stack=2), 4)):
        with pytest.raises(ValueError, match="out does not fit"):
            batchsim.collect(env, lean, steps, out=rollout)
    with pytest.raises(ValueError, match="autoreset mode"):
        batchsim.collect(started(autoreset_mode="same_step"), lean, 4, out=rollout)


@pytest.mark.parametrize("wrap", [lambda env: env, Protocol])
def test_the_policy_may_change_its_input_and_its_actions_are_kept_as_given(wrap):
    def policy(observations):
        observations[:] = 0
        return np.full((5, 1), 7.1)

    rollout = batchsim.collect(wrap(started("Pendulum-v1")), policy, 3)
    assert (rollout.actions == 7.1).all()
    assert rollout.observations.all()


@pytest.mark.parametrize("wrap", [lambda env: env, Protocol])
@pytest.mark.parametrize(
    ("answer", "error", "message"),
    [
        (np.zeros(5), ValueError, r"shape \(5, 1\)"),
        (0.0, ValueError, "shape"),
        (np.array([[0], [0], [np.nan], [0], [0]]), ValueError, "(?i)lane 2.*nan"),
        (None, TypeError, "NoneType"),
        ((np.zeros((5, 1)), np.zeros(5)), ValueError, "name: array"),
        ((np.zeros((5, 1)), {"value": np.zeros(4)}), ValueError, "'value'"),
    ],
)
def test_a_bad_answer_is_refused_and_the_env_goes_on(wrap, answer, error, message):
    def idle(observations):
        return np.zeros((5, 1))

    env, control = wrap(started("Pendulum-v1")), wrap(started("Pendulum-v1"))
    answers = iter([idle(None), answer])
    with pytest.raises(error, match=message):
        batchsim.collect(env, lambda _: next(answers), 3)
    batchsim.collect(control, idle, 1)
    assert_same_rollouts(batchsim.collect(env, idle, 250), batchsim.collect(control, idle, 250))


def test_bad_arguments_are_refused():
    with pytest.raises(TypeError, match="from_gymnasium"):
        batchsim.collect(gymnasium.make("CartPole-v1"), lean, 3)
    with pytest.raises(TypeError, match="callable"):
        batchsim.collect(started(), None, 3)
    with pytest.raises(ValueError, match="steps"):
        batchsim.collect(started(), lean, 0)
    with pytest.raises(ValueError, match="memory"):
        batchsim.collect(started(), lean, 10**13)


def test_a_torch_module_gets_tensors():
    torch = pytest.importorskip("torch")

    class Recurrent(torch.nn.Linear):
        def forward(self, observations, first):
            outputs = super().forward(observations)
            return outputs.argmax(1), {"outputs": outputs, "first": first}

    module = Recurrent(4, 2)
    rollout = batchsim.collect(started(), module, 40)
    expected = module(torch.tensor(rollout.observations[-1]), None)[1]["outputs"]
    np.testing.assert_allclose(rollout.extras["outputs"][-1], expected.detach(), rtol=1e-6)
    np.testing.assert_array_equal(rollout.extras["first"], rollout.first)


class Odometer(Clock):
    class Info:
        time: int
        both = np.zeros(2)

    def step(state, params, info):
        state.time += 1
        info.time, info.both[1] = state.time, 0.5 * state.time
        return 1.0, state.time >= params.length


@every_mode
def test_the_kernel_writes_infos_into_the_rows(mode):
    env, plain = (
        started(Odometer, 40, autoreset_mode=mode, length=np.arange(40)) for _ in range(2)
    )
    plain, rollout = gymnasium.vector.VectorWrapper(plain), None
    for names in (["both"], ["time", "both"], ["time"]):
        rollout = batchsim.collect(env, zeros, 7, rollout, infos=names)
        assert_same_rollouts(rollout, batchsim.collect(plain, zeros, 7, infos=names))
    times = np.where(rollout.valid, rollout.next_observations[..., 0], 0)
    np.testing.assert_array_equal(rollout.infos["time"], times)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_of_the_env_goes_on_with_its_episodes(clone):
    env = started()
    batchsim.collect(env, lean, 20)
    assert_same_rollouts(batchsim.collect(clone(env), lean, 60), batchsim.collect(env, lean, 60))


@pytest.mark.parametrize("wrap", [lambda env: env, Protocol])
def test_masked_entries_in_actions_are_refused(wrap):
    with pytest.raises(ValueError, match="masked"):
        batchsim.collect(wrap(started()), lambda seen: np.ma.masked_equal(zeros(seen), 0), 1)
