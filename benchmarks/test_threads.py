"""What threads gain, and how well an env chooses among them, alone or on shared cores."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from batchsim import make
from batchsim.bench.stepping import warm_loop
from batchsim.support.machine import usable_cores

CORES = usable_cores()
COUNTS = sorted({min(2**power, CORES) for power in range(CORES.bit_length() + 1)})
TASKS = ("CartPole-v1", "Pendulum-v1", "Trading-v0")
# Each prints a line once it is busy, and stops when it has no parent.
RIVALS = {
    "another batchsim": """
import batchsim
from batchsim.bench.stepping import warm_loop
work = warm_loop(batchsim.make("CartPole-v1", 65536)).run
""",
    "a PyTorch process": """
import torch
matrix = torch.rand(512, 512)
work = lambda: matrix @ matrix
""",
}
BUSY = "import os; parent = os.getppid(); print(flush=True)\nwhile os.getppid() == parent: work()"

pytestmark = pytest.mark.skipif(CORES < 2, reason="there is only one core")


def loops(task, lanes):
    """The automatic choice, then each of COUNTS."""
    return [warm_loop(make(task, lanes, num_threads=threads)) for threads in (None, *COUNTS)]


@contextmanager
def running(code):
    with subprocess.Popen([sys.executable, "-c", code + BUSY], stdout=subprocess.PIPE) as rival:
        try:
            assert rival.stdout.readline()
            yield
            assert rival.poll() is None
        finally:
            rival.kill()


@pytest.mark.parametrize("lanes", [16, 256, 1024, 2048, 4096, 16384, 65536])
@pytest.mark.parametrize("task", TASKS)
def test_alone(rates, figure, task, lanes):
    automatic, *fixed = rates(*loops(task, lanes))
    name = f"{task}, {lanes:,} lanes"
    figure(f"{name}, automatic threads against the best", automatic / max(fixed), at_least=0.9)
    if lanes == 65536:
        for threads, rate in zip(COUNTS[1:], fixed[1:], strict=True):
            goal = 1.7 if threads == 2 else None
            figure(f"{name}, {threads} threads against one", rate / fixed[0], at_least=goal)


@pytest.mark.parametrize("lanes", [4096, 65536])
@pytest.mark.parametrize("rival", RIVALS)
def test_beside_another_process(rates, figure, rival, lanes):
    if "torch" in RIVALS[rival]:
        pytest.importorskip("torch")
    contenders = loops(TASKS[0], lanes)  # They make their choice before the rival comes.
    with running(RIVALS[rival]):
        automatic, *fixed = rates(*contenders, longer=3)
    name = f"{TASKS[0]}, {lanes:,} lanes, beside {rival}"
    figure(f"{name}, automatic threads against the best", automatic / max(fixed), at_least=0.9)
    figure(f"{name}, every core against the best", fixed[-1] / max(fixed))


@pytest.mark.parametrize("lanes", [4096, 65536])
def test_between_pytorch_calls(rates, figure, lanes):
    torch = pytest.importorskip("torch")
    network = torch.nn.Sequential(torch.nn.Linear(4, 16), torch.nn.Tanh(), torch.nn.Linear(16, 2))

    def with_network(step):
        @torch.inference_mode()
        def both(actions):
            result = step(actions)
            network(torch.from_numpy(result[0]))
            return result

        return both

    contenders = loops(TASKS[0], lanes)
    for loop in contenders:
        loop.step = with_network(loop.step)
    automatic, *fixed = rates(*contenders, longer=2)
    name = f"{TASKS[0]}, {lanes:,} lanes, with a PyTorch network in the loop"
    figure(f"{name}, automatic threads against the best", automatic / max(fixed), at_least=0.9)
