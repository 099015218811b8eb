"""How many cores and how much memory this process may use, containers included."""

import os
from collections.abc import Iterator
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
_MEMORY_LIMITS = ("memory.max", "memory.high", "memory.limit_in_bytes")
_ALWAYS_FITS = 16 * 2**20


def usable_cores() -> int:
    """The cores in the affinity mask, capped by the whole cores of any CPU quota."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    for group in _control_groups("cpu"):
        quota = _numbers(group / "cpu.max") or (
            _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        )
        if len(quota) == 2:
            cores = min(cores, max(quota[0] // quota[1], 1))
    return cores


def usable_memory() -> int:
    """Bytes that could be allocated now, beside what is in use, without swapping or throttling."""
    import psutil  # Slow to import, and needed only for large jobs.

    room = [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            room.append(limit - process.memory_info().vms)
    for group in _control_groups("memory"):
        limits = [limit for name in _MEMORY_LIMITS for limit in _numbers(group / name)]
        room += [limit - _memory_in_use(group) for limit in limits]
    return max(min(room), 0)


def check_memory(needed: int, what: str) -> None:
    """Refuse, before anything is allocated, a job that needs more bytes than there are."""
    if needed > _ALWAYS_FITS and needed > (usable := usable_memory()):
        amount = f"{needed / 2**30:,.1f} GiB" if needed < 2**70 else "over a billion TiB"
        raise ValueError(
            f"{what} needs {amount} of memory, and {usable / 2**30:,.1f} GiB is available"
        )


def _memory_in_use(group: Path) -> int:
    """A cgroup's memory use without its file cache, which the kernel drops when it needs room."""
    used = _numbers(group / "memory.current") + _numbers(group / "memory.usage_in_bytes")
    stat = dict(line.split() for line in _lines(group / "memory.stat"))
    cached = (
        stat.get(f"total_{name}", stat.get(name, 0)) for name in ("active_file", "inactive_file")
    )
    return max(sum(used) - sum(map(int, cached)), 0)


def _control_groups(controller: str) -> Iterator[Path]:
    """This process's cgroup folders (v2 or v1), with their parents, whose limits also bind."""
    for line in _lines(_MEMBERSHIP):
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            yield from (_CGROUPS / controllers / part for part in (group, *group.parents))


def _numbers(path: Path) -> list[int]:
    """The limits in a cgroup file; "max" and -1, which mean no limit, are left out."""
    return [int(word) for line in _lines(path) for word in line.split() if word.isdigit()]


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text().splitlines()
    except OSError:
        return []
