"""The compile cache may be stale, damaged, contended or unwritable, and results stay right."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from engine.digests import digest
from processes import output_of, run_python, start_python

import batchsim
from batchsim.compiler.backend import cache
from batchsim.compiler.backend.cache import cache_folder

DIGEST = "from engine.digests import digest; print(digest())"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions and limits")


def contents(folder):
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.iterdir()}


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """(a cache that eight processes filled at once, what each of them printed)."""
    folder = tmp_path_factory.mktemp("crowded") / "not" / "there" / "yet"
    processes = [start_python(DIGEST, BATCHSIM_CACHE_DIR=folder) for _ in range(8)]
    return folder, [output_of(process) for process in processes]


@pytest.fixture
def warm(crowded, tmp_path):
    return shutil.copytree(crowded[0], tmp_path / "cache")


@pytest.mark.slow
def test_eight_processes_may_start_on_an_empty_cache(crowded):
    folder, digests = crowded
    assert digests == [digest()] * 8
    assert {path.suffix for path in folder.iterdir()} == {".bin"}


@pytest.mark.slow
def test_a_warm_cache_compiles_nothing_and_leaves_the_parallel_kernel_parallel(warm):
    code = """
        import sys, numba
        from numba.core import event
        from engine.digests import digest
        with event.install_recorder("numba:compile") as compilations:
            result = digest(int(sys.argv[1]))
        print(result, "compiled" if compilations.buffer else "loaded")
        assert sys.argv[1] == "1" or numba.threading_layer()  # It raises until threads have run.
    """
    before = contents(warm)
    assert run_python(code, 1, BATCHSIM_CACHE_DIR=warm) == f"{digest()} loaded"
    assert contents(warm) == before
    assert run_python(code, 2, BATCHSIM_CACHE_DIR=warm) == f"{digest()} compiled"
    assert run_python(code, 2, BATCHSIM_CACHE_DIR=warm) == f"{digest()} loaded"


@pytest.mark.slow
def test_a_damaged_cache_is_rebuilt(warm):
    paths = sorted(warm.iterdir(), key=lambda path: path.stat().st_size)
    whole = [path.read_bytes() for path in paths]
    assert len(paths) >= 2
    flipped = bytearray(whole[-1])
    flipped[len(flipped) // 3] ^= 1
    damaged = [whole[0][:100], *[whole[0]] * (len(paths) - 2), flipped]  # Cut, swapped, altered.
    for path, content in zip(paths, damaged, strict=True):
        path.write_bytes(content)
    assert run_python(DIGEST, BATCHSIM_CACHE_DIR=warm) == digest()
    assert all(path.read_bytes() != old for path, old in zip(paths, damaged, strict=True))


@posix
def test_only_its_owner_can_change_the_cache_and_a_file_that_others_could_is_not_run(tmp_path):
    path, umask = tmp_path / "new" / "folder" / "kernel.bin", os.umask(0)
    try:
        cache.write(path, b"code")
        assert cache.read(path) == b"code"
        path.chmod(0o666)
        assert cache.read(path) is None
        cache.write(path, b"code")
    finally:
        os.umask(umask)
    assert [each.stat().st_mode & 0o022 for each in tmp_path.rglob("*")] == [0, 0, 0]


@pytest.mark.slow
@posix
def test_a_full_disk_only_costs_the_cache(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)); "
    variables = {"BATCHSIM_CACHE_DIR": tmp_path, "PYTHONDONTWRITEBYTECODE": 1}
    assert run_python(limit + DIGEST, **variables) == digest()
    assert not contents(tmp_path)


@pytest.mark.slow
@posix
def test_a_read_only_install_with_no_home_runs(tmp_path):
    package = shutil.copytree(Path(batchsim.__file__).parent, tmp_path / "batchsim")
    files = sorted(package.rglob("*"))
    folders = [package, *filter(Path.is_dir, files)]
    for folder in folders:
        folder.chmod(0o555)
    # No folder can be made below a file, not even by root, whom permissions do not bind.
    variables = dict.fromkeys(["BATCHSIM_CACHE_DIR", "NUMBA_CACHE_DIR", "XDG_CACHE_HOME"])
    variables |= {"HOME": os.devnull, "PYTHONDONTWRITEBYTECODE": 1}
    try:
        code = f"import batchsim; print(batchsim.__file__); {DIGEST}"
        printed = run_python(code, cwd=tmp_path, **variables).splitlines()
    finally:
        for folder in folders:
            folder.chmod(0o755)
    assert printed == [str(package / "__init__.py"), digest()]
    assert sorted(package.rglob("*")) == files


def test_an_edited_helper_or_constant_takes_effect_in_the_next_process(warm, tmp_path):
    (tmp_path / "paid.py").write_text(
        "from engine.toys import Clock\n"
        "from wages import wage\n"
        "class Paid(Clock):\n"
        "    def step(state):\n"
        "        return wage(), False\n"
    )
    code = """
        import batchsim
        env = batchsim.make("paid.py:Paid")
        env.reset()
        print(env.step([0])[1][0])
    """
    for sign, rate, expected in [("+", 2, "5.0"), ("*", 2, "6.0"), ("*", 4, "12.0")]:
        helper = f"import rates\ndef wage():\n    return 3.0 {sign} rates.RATE\n"
        (tmp_path / "wages.py").write_text(helper)
        (tmp_path / "rates.py").write_text(f"RATE = {rate}\n")
        variables = {"BATCHSIM_CACHE_DIR": warm, "PYTHONDONTWRITEBYTECODE": 1}
        assert run_python(code, cwd=tmp_path, **variables) == expected


def test_a_global_from_the_environment_or_arguments_is_of_its_own_process(warm):
    code = """
        import batchsim
        from tasks.cells import toy
        for read in "os.environ['GAIN']", "sys.argv[1]":
            env = batchsim.make(toy(top=f"import os, sys; G = {read}", outcome="float(G), False"))
            env.reset()
            print(env.step([0])[1][0])
    """
    for gain in "12":
        printed = run_python(code, gain, GAIN=gain, BATCHSIM_CACHE_DIR=warm)
        assert printed.split() == [f"{gain}.0"] * 2


@pytest.mark.parametrize("package", ["scipy", "gymnasium"])
def test_another_version_of_a_library_has_other_keys(package, monkeypatch):
    before, real = cache.build_key(), cache._installed_version
    monkeypatch.setattr(cache, "_installed_version", lambda x: "0" if x == package else real(x))
    assert cache.build_key() != before


def test_where_the_cache_goes(monkeypatch, tmp_path):
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "home")
    places = {
        "BATCHSIM_CACHE_DIR": tmp_path / "BATCHSIM_CACHE_DIR",
        "NUMBA_CACHE_DIR": tmp_path / "NUMBA_CACHE_DIR" / "batchsim",
        "XDG_CACHE_HOME": tmp_path / "XDG_CACHE_HOME" / "batchsim",
    }
    for name in places:
        monkeypatch.setenv(name, str(tmp_path / name))
    for name, folder in places.items():
        assert cache_folder() == folder
        monkeypatch.delenv(name)
    assert cache_folder() == tmp_path / "home" / ".cache" / "batchsim"

    def homeless():
        raise RuntimeError("Could not determine home directory.")

    monkeypatch.setattr(Path, "home", homeless)
    assert cache_folder() is None
