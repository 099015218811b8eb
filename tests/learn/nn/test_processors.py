"""The networks on a processor with the narrowest vectors and no fused multiply-add."""

import platform

import numpy as np
import pytest
from processes import run_python

import batchsim
from batchsim.compiler.backend.machine import assembly
from batchsim.learn.nn.simd import REGISTER
from batchsim.learn.ppo import update

pytestmark = pytest.mark.slow
SIZES = {"num_envs": 20, "minibatch_size": 300, "hidden": (19, 7), "epochs": 1}


def test_a_checkpoint_goes_on_with_other_vectors_and_no_library_call(tmp_path):
    batchsim.train_ppo("Acrobot-v1", total_steps=2000, **SIZES).save(tmp_path / "run")
    code = """
    import re, sys, batchsim
    from batchsim.compiler.backend.machine import assembly
    from batchsim.learn.policy.actor import act
    from batchsim.learn.ppo import update

    for kernel in (act, update):
        assert not re.search(r"\\b_?(fmaf?|floorf?)\\b", assembly(kernel.source("f"), "f"))
    batchsim.train_ppo("Acrobot-v1", total_steps=6000, resume=sys.argv[1]).save(sys.argv[2])
    """
    run_python(code, tmp_path / "run", tmp_path / "there", NUMBA_CPU_NAME="generic")
    here = batchsim.train_ppo("Acrobot-v1", total_steps=6000, resume=tmp_path / "run")
    there = batchsim.train_ppo("Acrobot-v1", total_steps=6000, resume=tmp_path / "there")
    assert there.updates == here.updates
    np.testing.assert_allclose(there.policy.weights, here.policy.weights, atol=1e-3)


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="reads x86 code")
def test_the_update_fills_the_widest_registers():
    register = {4: "xmm", 8: "ymm", 16: "zmm"}[REGISTER]
    lines = assembly(update.source("f"), "f").splitlines()
    assert sum(register in line and ("fmadd" in line or "mulps" in line) for line in lines) > 50
