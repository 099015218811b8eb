"""The Stable-Baselines3 side of the training benchmark."""

import pytest

from batchsim.bench import sb3_training

pytest.importorskip("stable_baselines3")


@pytest.mark.parametrize(("target", "steps", "reached"), [(1, 0, True), (501, 256, False)])
def test_it_trains_until_the_target_or_the_budget(monkeypatch, target, steps, reached):
    settings = sb3_training.ZOO["CartPole-v1"] | {"n_timesteps": 256}
    monkeypatch.setattr(sb3_training, "ZOO", {"CartPole-v1": settings})
    seed, seconds, *outcome = sb3_training.train("CartPole-v1", target, 3)
    assert (seed, *outcome) == (3, steps, reached)
    assert seconds > 0
