"""SimpleSpread-v4 against mpe2's."""

import numpy as np
import pytest
from modes import COMPILED

import batchsim

each_mode = pytest.mark.parametrize("compiled", COMPILED)


def beside_mpe2(compiled, steps, choose, **options):
    """Play `choose(observations, space)` in both, and return each step's rewards and flags."""
    original = pytest.importorskip("mpe2.simple_spread_v4").parallel_env(**options)
    env, outcomes = batchsim.make("SimpleSpread-v4", compiled=compiled, **options), []
    agents, space = original.possible_agents, env.action_space
    assert env.single_observation_space == original.observation_space(agents[0])
    assert env.single_action_space == original.action_space(agents[0])
    space.seed(0)
    observations, wanted = env.reset(seed=5)[0], original.reset(seed=5)[0]
    for _ in range(steps):
        np.testing.assert_allclose(observations[0], list(wanted.values()), 1e-6, 1e-12, strict=True)
        actions = choose(observations, space)
        observations, rewards, terminated, truncated, _ = env.step(actions)
        if not original.agents:
            wanted = original.reset()[0]
            continue
        wanted, paid, ended, cut, _ = original.step(dict(zip(agents, actions[0], strict=True)))
        np.testing.assert_allclose(rewards[0], list(paid.values()), 1e-9)
        assert {(terminated[0], truncated[0])} == set(
            zip(ended.values(), cut.values(), strict=True)
        )
        outcomes.append((*rewards[0], terminated[0], truncated[0]))
    return np.array(outcomes)


@each_mode
@pytest.mark.parametrize(
    "options",
    [
        {},
        pytest.param({"N": 6, "local_ratio": 0.2, "max_cycles": 9}, marks=pytest.mark.slow),
        pytest.param({"continuous_actions": True}, marks=pytest.mark.slow),
    ],
)
def test_random_play_equals_mpe2s(options, compiled):
    outcomes = beside_mpe2(compiled, 210, lambda _, space: space.sample(), **options)
    assert outcomes[:, -1].sum() >= 8
    assert (outcomes[:, 0] != outcomes[:, 1]).any()  # Some agents collided.


@each_mode
@pytest.mark.slow
def test_covering_every_landmark_may_end_an_episode(compiled):
    def approach(observations, space):
        way = observations[0, 0, 4:6] - 0.3 * observations[0, 0, :2]
        axis = np.abs(way).argmax()
        return np.array([[1 + 2 * axis + (way[axis] > 0)]])

    outcomes = beside_mpe2(compiled, 80, approach, N=1, terminate_on_success=True, max_cycles=50)
    assert outcomes[:, -2].sum() >= 3


@pytest.mark.parametrize("options", [{"N": 0}, {"N": 1000}, {"local_ratio": 2}, {"max_cycles": 0}])
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=f"{min(options)} must be"):
        batchsim.make("SimpleSpread-v4", **options)
