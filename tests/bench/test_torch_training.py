"""RecurrentPPO, as it is timed, does the work that it is credited with."""

import pytest

from batchsim.bench.peers.torch_training import recurrent_ppo
from batchsim.bench.throughput import WORK, training_rates

pytest.importorskip("sb3_contrib")
torch = pytest.importorskip("torch")

SMALL = WORK | {"total_steps": 64, "num_envs": 4, "rollout_steps": 8, "minibatch_size": 16}


def test_its_steps_and_networks_are_as_stated():
    threads = torch.get_num_threads()
    ((_, loop),) = recurrent_ppo("CartPole-v1", 1, SMALL | {"hidden": (8, 6)})
    (model,) = loop.step(loop.pool[0])
    torch.set_num_threads(threads)
    assert loop.rows == model.num_timesteps == 64
    assert (model.n_envs, model.n_steps, model.n_epochs, model.batch_size) == (4, 8, 4, 16)
    shapes = [tuple(each.shape) for each in model.policy.parameters() if each.ndim == 2]
    assert sorted(shapes) == sorted([(2, 6), (1, 6), *2 * [(4 * 8, 4), (4 * 8, 8), (6, 8)]])


@pytest.mark.slow
def test_a_peer_that_fails_is_an_error():
    with pytest.raises(RuntimeError, match="sb3-contrib failed on Absent-v0"):
        training_rates("CartPole-v1", "Absent-v0", SMALL, ["sb3-contrib"])
