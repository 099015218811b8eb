"""Cores and memory, as made-up control groups limit them."""

import os
from types import SimpleNamespace

import psutil
import pytest

import batchsim
from batchsim.support import machine


@pytest.fixture
def container(monkeypatch, tmp_path):
    """Puts this process, on a machine of 8 cores, in a control group with these files."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")

    def enter(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return enter


def version_1(quota):
    return {"cpu,cpuacct/cpu.cfs_quota_us": quota, "cpu,cpuacct/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {}, 8),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "20000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 8),
        ("0::/pod/job", {"pod/cpu.max": "300000 100000", "pod/job/cpu.max": "max 100000"}, 3),
        ("5:memory:/job\n4:cpu,cpuacct:/job", version_1(400000), 4),
        ("4:cpu,cpuacct:/", version_1(-1), 8),
    ],
)
def test_usable_cores_respect_a_cpu_quota(container, membership, files, cores):
    container(membership, files)
    assert machine.usable_cores() == cores


def test_without_control_groups_every_core_counts(container):
    assert machine.usable_cores() == 8


@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/job", "job/memory.max"), ("5:memory:/", "memory/memory.limit_in_bytes")],
)
def test_a_batch_must_fit_the_containers_memory(container, membership, file):
    container(membership, {file: 2**27})
    assert batchsim.make("CartPole-v1", 10**5).num_envs == 10**5
    with pytest.raises(ValueError, match=r"num_envs=10,000,000 .* 0\.1 GiB is available"):
        batchsim.make("CartPole-v1", 10**7)


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": "max", "memory.high": 900, "memory.current": 800}),
        ("0::/job", {"memory.max": 900, "memory.current": 800, "job/memory.max": 500}),
        (
            "0::/",
            {"memory.max": 900, "memory.current": 890, "memory.stat": "anon 800\ninactive_file 90"},
        ),
        ("5:memory:/", {"memory/memory.limit_in_bytes": 900, "memory/memory.usage_in_bytes": 800}),
    ],
)
def test_what_is_in_use_and_cannot_be_dropped_is_not_available(container, membership, files):
    container(membership, files)
    assert machine.usable_memory() == 100


def test_a_system_with_no_proc_and_no_rlimit_is_guarded_too(container, monkeypatch):
    monkeypatch.delattr(psutil, "RLIMIT_AS", raising=False)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=2**27))
    with pytest.raises(ValueError, match=r"0\.1 GiB is available"):
        batchsim.make("CartPole-v1", 10**7)


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="psutil reads no limits here")
def test_the_address_space_in_use_counts(container, monkeypatch):
    monkeypatch.setattr(psutil.Process, "rlimit", lambda *_: (2**27, 2**27))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(vms=2**26))
    assert machine.usable_memory() == 2**26
