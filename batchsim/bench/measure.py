"""A whole run: batchsim and its peers, on each task at each size."""

import dataclasses
import importlib.metadata
import platform
import subprocess
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any

from batchsim._version import __version__
from batchsim.bench.ceiling import ceiling, traffic
from batchsim.bench.peers import PEERS
from batchsim.bench.peers.gymnasium_envs import port_of
from batchsim.bench.peers.process import PeerProcess
from batchsim.bench.results import OURS, Machine, Results, Speed, Start
from batchsim.bench.stepping import env_loop, warm_loop
from batchsim.bench.tables import times
from batchsim.bench.timing import ROUNDS, Sampler, race
from batchsim.compiler.backend import cache
from batchsim.engine.declarations import is_built_in
from batchsim.engine.settings import Settings
from batchsim.support.extras import how_to_install
from batchsim.support.machine import usable_cores
from batchsim.tasks import TASKS, find_task, is_imported, make

# Arguments of `make` that do not change the task, so that peers can still be compared with it.
_OF_THE_ENGINE = {each.name for each in dataclasses.fields(Settings)} - {"max_episode_steps"}
_START_LANES = 4096  # Enough to use threads, whose driver is compiled apart.
_ENV_START_LANES = 16  # More of a Gymnasium env's would time its constructor and its first reset.
_PORT, _IMPORTS = "built-in port", "import numba, gymnasium"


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
    ports = _start(plan, found, results, announce)
    cases = _peers_cases(plan, ports, results)
    with ExitStack() as stack:
        processes = {
            name: stack.enter_context(closing(PeerProcess(name, plan.timeout))) for name in cases
        }
        for task in plan.tasks:
            able = [name for name in cases if task in cases[name]]
            own = {name: (processes[name], *cases[name][task]) for name in able}
            is_compared = plan.peers and ports.get(task) in TASKS
            port = ports[task] if is_compared and set(plan.options) <= _OF_THE_ENGINE else None
            for lanes in plan.lanes:
                announce(f"{task} × {lanes:,}")
                _race(plan, task, found[task], port, lanes, own, results)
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
) -> dict[str, str | None]:
    """Compile everything while no peer is running. Bad arguments are refused before that.

    For each Gymnasium env among the tasks, it gives the id of any port of it.
    """
    threads = max(count or usable_cores() for count in plan.threads)
    starts = {task: Start(task, 0.0, False) for task in found}

    def timed(task: str, lanes: int, then: Callable[[Any], object]) -> Any:
        builds, began = cache.builds(), perf_counter()
        env = make(found[task], lanes, num_threads=threads, **plan.options)
        then(env)
        starts[task].seconds += perf_counter() - began
        starts[task].compiled |= cache.builds() > builds
        return env

    ports = {}
    for task in (task for task in found if not is_imported(found[task])):
        timed(task, max(plan.lanes), lambda env: env.close())
    for task in found:
        announce(f"compiling {task}")
        is_env = is_imported(found[task])
        lanes = min(max(plan.lanes), _ENV_START_LANES if is_env else _START_LANES)
        env = timed(task, lanes, lambda env: env_loop(env).run())
        if is_env:
            ports[task] = port_of(env.task.env)
        if is_env or not is_built_in(type(env.task)):
            results.notes += [f"{task}: {line}" for line in env.slow_lines()]
        if not env.compiled:
            del starts[task]
    results.starts += starts.values()
    if compiled := [each for each in starts.values() if each.task in ports and each.compiled]:
        unit = seconds_to_import()
        results.notes += [
            f"Compiling {each.task} took {times(each.seconds / unit)} as long as `{_IMPORTS}`."
            for each in compiled
        ]
    return ports


def seconds_to_import() -> float:
    """A measure of the machine, by which compile times can be compared."""
    program = (
        f"from time import perf_counter as now; began = now(); {_IMPORTS}; print(now() - began)"
    )
    command = [sys.executable, "-c", program]
    return min(float(subprocess.check_output(command)) for _ in range(3))


def _peers_cases(
    plan: BenchPlan, ports: Mapping[str, str | None], results: Results
) -> dict[str, dict[str, tuple[str, dict[str, Any]]]]:
    """For each usable peer and each task that it runs: its own name for that, and its options."""
    usable, missing = {}, []
    options = {name: each for name, each in plan.options.items() if name not in _OF_THE_ENGINE}
    for name in plan.peers:
        peer = PEERS[name]
        envs = list(ports) if peer.takes_envs else []
        known = {task: ports.get(task, task) for task in plan.tasks if task not in envs}
        rewritten = {task: own for task, own in known.items() if own and peer.runs(own)}
        if peer.trains or not (envs or rewritten):
            continue
        if (version := peer.version) is None:
            missing.append(name)
            continue
        if rewritten and (foreign := set(options) - set(peer.options)):
            results.notes.append(f"{name} is left out: it is not run with {min(foreign)}.")
            rewritten = {}
        if cases := rewritten | {task: task for task in envs}:
            usable[name] = {task: (own, options) for task, own in cases.items()}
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
    port: str | None,
    lanes: int,
    cases: Mapping[str, tuple[PeerProcess, str, dict[str, Any]]],
    results: Results,
) -> None:
    peers = {}
    for name, (process, own_name, options) in cases.items():
        if lanes <= PEERS[name].most_lanes:
            peers[name] = process
            process.start_building(own_name, lanes, options)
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
    if port:
        runners[_PORT] = warm_loop(make(port, lanes, num_threads=threads, **plan.options))
    samples = race(runners, plan.seconds)

    for setting, env in envs.items():
        threads = env.threads_in_use
        limit = (threads, traffic(env).moved, ceiling(env, threads))
        results.speeds.append(Speed(task, env.num_envs, OURS, setting, samples[setting], *limit))
    if port:
        results.speeds.append(Speed(task, lanes, _PORT, setting, samples[_PORT]))
    for name, process in peers.items():
        if name in samples:
            results.speeds.append(Speed(task, lanes, name, settings[name], samples[name]))
        elif (note := f"{name} failed on {task}: {process.problem}") not in results.notes:
            results.notes.append(note)
