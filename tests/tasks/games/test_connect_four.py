"""ConnectFour-v3 against PettingZoo's."""

import numpy as np
import pytest
from modes import COMPILED

import batchsim

pytestmark = pytest.mark.parametrize("compiled", COMPILED)
# Columns in pairs, so that no line is longer than three.
DRAW = [int(column) for column in "010101101010232323323232454545545454666666"]


def beside_pettingzoo(compiled, moves, choose):
    """Play `choose(move, mask)` in both, and return each game's rewards and flags."""
    original = pytest.importorskip("pettingzoo.classic.connect_four_v3").env()
    env, endings = batchsim.make("ConnectFour-v3", compiled=compiled), []
    observations, info = env.reset(seed=0)
    original.reset(seed=0)
    for move in range(moves):
        agent = original.agent_selection
        wanted = original.observe(agent)
        assert f"player_{info['agent'][0]}" == agent
        np.testing.assert_array_equal(observations[0], wanted["observation"], strict=True)
        assert np.array_equal(info["action_mask"][0], wanted["action_mask"])
        if original.terminations[agent]:
            original.reset()
            observations, *_, info = env.step([0])
            continue
        action = choose(move, wanted["action_mask"])
        original.step(action)
        observations, rewards, terminated, truncated, info = env.step([action])
        outcome = (*rewards[0], terminated[0], truncated[0])
        flags = original.terminations[agent], original.truncations[agent]
        assert outcome == (*original.rewards.values(), *flags)
        endings += [outcome] * int(terminated[0])
    return endings


def test_legal_games_equal_pettingzoos(compiled):
    rng = np.random.default_rng(0)
    endings = beside_pettingzoo(compiled, 700, lambda _, mask: rng.choice(np.flatnonzero(mask)))
    assert set(endings) == {(1, -1, True, False), (-1, 1, True, False)}


def test_a_full_board_is_a_draw(compiled):
    assert beside_pettingzoo(compiled, 43, lambda move, _: DRAW[move]) == [(0, 0, True, False)]


def test_an_illegal_move_costs_the_mover_alone(compiled):
    moves = [3] * 7 + [None] + [3] * 6 + [0, 3] + [None, 0, 0]
    endings = beside_pettingzoo(compiled, len(moves), lambda move, _: moves[move])
    assert endings == [(-1, 0, True, True), (0, -1, True, True)]


def test_the_player_who_waits_sees_its_own_side_and_has_no_move(compiled):
    env = batchsim.make("ConnectFour-v3", compiled=compiled)
    env.reset(seed=0)
    to_move = env.step([2])[0]
    waiting, mask = env.observe(0)
    assert np.argwhere(waiting[0]).tolist() == [[5, 2, 0]]
    assert np.array_equal(to_move, waiting[..., ::-1])
    assert not mask.any()


def test_an_impossible_board_is_refused(compiled):
    env = batchsim.make("ConnectFour-v3", compiled=compiled)
    env.reset(seed=0)
    env.set_attr("discs", [0b101, 0b010])
    for discs in ([0b101, 0], [1, 1], [0b1111111, 0], [-1, 0]):
        with pytest.raises(ValueError, match="above an empty cell"):
            env.set_attr("discs", discs)
