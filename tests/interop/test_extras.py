"""Without an optional library, its names still load, and calling them says what to install."""

import sys

import pytest

import batchsim
from batchsim.interop import ray as on_ray


@pytest.mark.parametrize(
    ("library", "extra", "call"),
    [
        ("stable_baselines3", "sb3", lambda env: batchsim.to_sb3(env)),
        ("pettingzoo", "pettingzoo", lambda env: batchsim.to_pettingzoo("ConnectFour-v3")),
        ("ray", "ray", lambda env: on_ray.collect(env, len, 1)),
        ("ray", "ray", lambda env: on_ray.sweep(env, [0])),
    ],
)
def test_a_missing_extra_is_named(library, extra, call, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=rf'pip install "\.\[{extra}\]"'):
        call(batchsim.make("CartPole-v1", 2, autoreset_mode="same_step"))
