"""The public names. A release may add to them, and never takes one away."""

import subprocess
import sys

import batchsim


def test_every_public_name_loads():
    assert sorted(batchsim.__all__) == sorted([*batchsim._HOMES, "trading", "__version__"])
    assert all(getattr(batchsim, name) is not None for name in batchsim.__all__)


def test_the_public_names_load_no_extra():
    code = "from batchsim import *; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "torch", "matplotlib", "stable_baselines3", "ray"} & set(loaded)
