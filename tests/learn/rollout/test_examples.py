"""The way out to a network of one's own is seen to learn."""

import runpy
from pathlib import Path

import pytest


@pytest.mark.slow
def test_a_recurrent_torch_policy_learns_to_open_the_door(capsys):
    pytest.importorskip("torch")
    runpy.run_path(
        str(Path(__file__).parents[3] / "examples/recurrent_torch.py"), run_name="__main__"
    )
    first, *_, last = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert first < 0.4
    assert last > 0.9
