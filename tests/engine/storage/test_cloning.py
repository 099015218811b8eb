"""`copy_lanes` from another env, and with new seeds."""

import numpy as np
import pytest
from engine.wide import Clocks, Dice
from gymnasium.error import ResetNeeded
from gymnasium.wrappers.vector import RecordEpisodeStatistics
from modes import COMPILED
from stepping import assert_identical, unchanged

import batchsim


def make(lanes, seed=None, task=Dice, **options):
    env = batchsim.make(task, lanes, **{"compiled": False} | options)
    if seed is not None:
        env.reset(seed=seed)
        env.step([0] * lanes)
    return env


def rolls(env):
    return env.step([0] * env.num_envs)[1].tolist()


@pytest.mark.parametrize("compiled", COMPILED)
def test_a_clone_in_another_env_has_its_sources_parameters_stack_and_future(compiled):
    real = make(3, 0, scale=[0.1, 0.2, 0.3], frame_stack=2, compiled=compiled)
    model = make(300, frame_stack=2, autoreset_mode="disabled", compiled=compiled)
    wrapped = RecordEpisodeStatistics(real)  # Held: in Gymnasium 1.2, dropping it closes the env.
    model.copy_lanes(1, from_env=wrapped, reseed=False)
    model.copy_lanes([2, 0], [299, 7], from_env=real, reseed=False)
    sources = [{299: 2, 7: 0}.get(lane, 1) for lane in range(300)]
    assert_identical(model.observations, real.observations[sources])
    assert rolls(model) == np.take(rolls(real), sources).tolist()


def test_a_shared_parameter_travels_to_its_targets_alone():
    model = make(300, 0, scale=0.5)
    model.copy_lanes(0, [1], from_env=make(400, 0, scale=0.25))
    assert model.get_attr("scale").tolist() == [0.5, 0.25] + [0.5] * 298


def test_reseeded_clones_share_a_state_and_nothing_of_a_future():
    def futures(reseed):
        real, model = make(1, 7), make(8)
        model.copy_lanes(0, from_env=real, reseed=reseed)
        assert_identical(model.observations, real.observations.repeat(8, 0))
        return rolls(model), rolls(real)

    (first, real), (again, _), (neighbour, _) = futures(7), futures(7), futures(8)
    assert first == again
    assert len({*first, *real, *neighbour}) == 17


def test_clones_from_another_env_draw_their_own_at_every_call():
    def futures(seed):
        real, model, found = make(1, seed), make(8), []
        for _ in range(3):
            model.copy_lanes(0, from_env=real)
            found += rolls(model)
        return found + rolls(real)

    first = futures(7)
    assert first == futures(7)
    assert first[-1:] == rolls(make(1, 7))
    assert len({*first, *futures(8)}) == 50


def test_within_one_env_clones_keep_the_stream_unless_asked():
    env = make(4, 0)
    env.copy_lanes(0)
    env.copy_lanes(0, [2, 3], reseed=True)
    source, kept, *own = rolls(env)
    assert source == kept == rolls(make(1, 0))[0]
    assert len({source, *own}) == 3


def test_only_the_targets_are_reseeded_each_with_its_own_seed_if_given():
    env, control = make(4, 0), make(4, 0)
    env.copy_lanes(0, [3, 1], reseed=[5, 6])
    expected = rolls(control)
    expected[3], expected[1] = (np.random.default_rng(seed).random() for seed in (5, 6))
    assert rolls(env) == expected
    assert env.seeds.tolist() == [0, 6, 2, 5]


def test_reseeding_keeps_the_fields_that_last_between_episodes():
    env = make(2, 0, Clocks)
    env.reset()
    env.copy_lanes(0, reseed=1)
    assert env.get_attr("episode").tolist() == [2, 2]


class Loaded(Dice):
    name = "Dice"

    def step():
        return 6.0, False


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        (lambda: {"from_env": make(2, 0, Clocks)}, ValueError, "task='Clocks', this env 'Dice'"),
        (lambda: {"from_env": make(2, 0, Loaded)}, ValueError, "other rules"),
        (lambda: {"from_env": make(2, 0, sides=8)}, ValueError, "other tables"),
        (lambda: {"from_env": make(2, 0, frame_stack=2)}, ValueError, "frame_stack=2"),
        (lambda: {"from_env": make(2, 0, scale=1e9)}, ValueError, "awaits its reset"),
        (lambda: {"from_env": make(1, 0)}, ValueError, "no lane 1"),
        (lambda: {"from_env": make(2)}, ResetNeeded, "call reset"),
        (lambda: {"from_env": "real"}, TypeError, "batchsim.make"),
        (lambda: {"reseed": -1}, ValueError, "reseed must be at least 0"),
        (lambda: {"reseed": 0.5}, TypeError, "reseed must be an integer"),
        (lambda: {"reseed": [1, 2]}, ValueError, "or 3: one for each"),
        (lambda: {"reseed": [1, None, 2]}, TypeError, "not None"),
    ],
)
def test_a_copy_that_cannot_be_right_is_refused(arguments, error, words):
    env = make(3, 0, autoreset_mode="same_step")
    with unchanged(env), pytest.raises(error, match=words):
        env.copy_lanes(1, **arguments())


def test_an_env_that_was_never_reset_must_be_filled_whole():
    with pytest.raises(ResetNeeded):
        make(3).copy_lanes(0, [0, 1, 1], from_env=make(1, 0))
