"""A whole run: batchsim and its peers, on each task at each size."""

import dataclasses
import importlib.metadata
import platform
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any

from batchsim._version import __version__
from batchsim.bench.ceiling import ceiling, traffic
from batchsim.bench.peers import PEERS
from batchsim.bench.peers.process import PeerProcess
from batchsim.bench.results import OURS, Machine, Results, Speed, Start
from batchsim.bench.stepping import env_loop, warm_loop
from batchsim.bench.timing import ROUNDS, Sampler, race
from batchsim.compiler.backend import cache
from batchsim.engine.declarations import is_built_in
from batchsim.engine.settings import Settings
from batchsim.support.extras import how_to_install
from batchsim.support.machine import usable_cores
from batchsim.tasks import find_task, make

# Arguments of `make` that do not change the task, so that peers can still be compared with it.
_OF_THE_ENGINE = {each.name for each in dataclasses.fields(Settings)} - {"max_episode_steps"}
_START_LANES = 4096  # Enough to use threads, whose driver is compiled apart.


@dataclass(frozen=True)
class BenchPlan:
    tasks: Sequence[str]
    lanes: Sequence[int]
    threads: Sequence[int | None] = (None,)
    options: Mapping[str, Any] = field(default_factory=dict)
    peers: Collection[str] = tuple(name for name, peer in PEERS.items() if peer.by_default)
    """Those that are not installed are noted, and left out."""
    seconds: float = 0.2
    """For each figure."""
    timeout: float = 30.0

    @property
    def stages(self) -> int:
        """How many times `measure` calls `announce`."""
        return len(self.tasks) * (1 + len(self.lanes))


def measure(plan: BenchPlan, announce: Callable[[str], None] = lambda stage: None) -> Results:
    found = {task: find_task(task) for task in plan.tasks}
    options = {name: repr(value) for name, value in plan.options.items()}
    results = Results(describe_machine(), options)
    _start(plan, found, results, announce)
    with ExitStack() as stack:
        processes = {
            name: stack.enter_context(closing(PeerProcess(name, plan.timeout)))
            for name in _usable_peers(plan, results)
        }
        for task in plan.tasks:
            for lanes in plan.lanes:
                announce(f"{task} × {lanes:,}")
                _race(plan, task, found[task], lanes, processes, results)
    return results


def describe_machine() -> Machine:
    cpu = platform.processor() or platform.machine()
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        cpu = next(line for line in lines if line.startswith("model name")).partition(": ")[2]
    versions = {OURS: __version__, "python": platform.python_version()}
    versions |= {name: importlib.metadata.version(name) for name in ("numpy", "numba")}
    return Machine(cpu, usable_cores(), f"{platform.system()} {platform.machine()}", versions)


def _start(
    plan: BenchPlan, found: Mapping[str, Any], results: Results, announce: Callable[[str], None]
) -> None:
    """Compile everything while no peer is running. Bad arguments are refused before that."""
    threads = max(count or usable_cores() for count in plan.threads)
    starts = {task: Start(task, 0.0, False) for task in found}

    def timed(task: str, lanes: int, then: Callable[[Any], object]) -> Any:
        builds, began = cache.builds(), perf_counter()
        env = make(found[task], lanes, num_threads=threads, **plan.options)
        then(env)
        starts[task].seconds += perf_counter() - began
        starts[task].compiled |= cache.builds() > builds
        return env

    for task in found:
        timed(task, max(plan.lanes), lambda env: env.close())
    for task in found:
        announce(f"compiling {task}")
        env = timed(task, min(max(plan.lanes), _START_LANES), lambda env: env_loop(env).run())
        if not is_built_in(type(env.task)):
            results.notes += [f"{task}: {line}" for line in env.slow_lines()]
        if not env.compiled:
            del starts[task]
    results.starts += starts.values()


def _usable_peers(plan: BenchPlan, results: Results) -> list[str]:
    usable, missing = [], []
    for name in plan.peers:
        peer = PEERS[name]
        if peer.trains or not any(map(peer.runs, plan.tasks)):
            continue
        if (version := peer.version) is None:
            missing.append(name)
        elif foreign := set(plan.options) - _OF_THE_ENGINE - set(peer.options):
            results.notes.append(f"{name} is left out: it is not run with {min(foreign)}.")
        else:
            usable.append(name)
            results.machine.versions[peer.package] = version
            if max(plan.lanes) > peer.most_lanes:
                results.notes.append(f"{name} is timed up to {peer.most_lanes:,} lanes.")
    if missing:
        results.notes.append(f"Not installed: {', '.join(missing)}. {how_to_install('peers')}")
    return usable


def _race(
    plan: BenchPlan,
    task: str,
    found: Any,
    lanes: int,
    processes: Mapping[str, PeerProcess],
    results: Results,
) -> None:
    peers = {
        name: process
        for name, process in processes.items()
        if PEERS[name].runs(task) and lanes <= PEERS[name].most_lanes
    }
    for name, process in peers.items():
        options = {key: value for key, value in plan.options.items() if key in PEERS[name].options}
        process.start_building(task, lanes, options)
    for process in peers.values():
        process.wait()

    # From here on only one of them runs at a time.
    settings = {name: process.tune(plan.seconds / ROUNDS / 4) for name, process in peers.items()}
    envs, loops = {}, {}
    for threads in plan.threads:
        setting = f"threads={threads or 'auto'}"
        envs[setting] = make(found, lanes, num_threads=threads, **plan.options)
        loops[setting] = warm_loop(envs[setting])
    runners: dict[str, Sampler] = {**loops, **peers}
    samples = race(runners, plan.seconds)

    for setting, env in envs.items():
        threads = env.threads_in_use
        limit = (threads, traffic(env).moved, ceiling(env, threads))
        results.speeds.append(Speed(task, env.num_envs, OURS, setting, samples[setting], *limit))
    for name, process in peers.items():
        if name in samples:
            results.speeds.append(Speed(task, lanes, name, settings[name], samples[name]))
        elif (note := f"{name} failed on {task}: {process.problem}") not in results.notes:
            results.notes.append(note)
