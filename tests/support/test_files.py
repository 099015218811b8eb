"""A save is whole or absent, and only a whole archive of the right kind is read."""

import errno
import io
import json
import os
import signal
import sys
import threading
import zipfile

import numpy as np
import pytest
from processes import run_python, start_python
from stepping import assert_identical

from batchsim.support import files
from batchsim.support.files import atomic_write, load_archive, save_archive

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files and signals")


@pytest.fixture
def path(tmp_path):
    """An archive that must not be lost."""
    save_archive(tmp_path / "saved", "note", 1, {"age": "old"}, {})
    return tmp_path / "saved"


def test_an_archive_keeps_its_arrays_and_opens_in_numpy(path):
    arrays = {
        "a.b": np.arange(12, dtype=np.uint64).reshape(3, 4).T,
        "number": np.array(np.nan, np.float32),
        "empty": np.zeros((5, 0), bool),
    }
    save_archive(path, "note", 2, {"title": "é"}, arrays)
    version, meta, loaded = load_archive(path, "note", 3)
    assert (version, meta) == (2, {"title": "é"})
    assert_identical(loaded, arrays)
    with np.load(path) as archive:
        assert_identical(archive["a.b"], arrays["a.b"])


def test_another_kind_or_a_newer_format_is_named(path):
    with pytest.raises(ValueError, match="'note' file, not a snapshot"):
        load_archive(path, "snapshot", 1)
    save_archive(path, "note", 2, {}, {})
    with pytest.raises(ValueError, match=r"format 2.*upgrade"):
        load_archive(path, "note", 1)


def array_file(descr, shape, content):
    stream = io.BytesIO()
    header = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
    return stream.getvalue() + content


@pytest.mark.parametrize(
    ("member", "compression", "words"),
    [
        (array_file("<f8", (10**13,), bytes(8)), zipfile.ZIP_STORED, "wrong length"),
        (array_file("|O", (1,), bytes(8)), zipfile.ZIP_STORED, "allow_pickle"),
        (array_file("<f8", (10**4,), bytes(80_000)), zipfile.ZIP_DEFLATED, "compressed"),
    ],
    ids=["claims too much", "pickle", "compressed"],
)
def test_a_member_cannot_run_code_or_outgrow_its_file(path, member, compression, words):
    header = {"kind": "note", "format_version": 1, "arrays": ["a"], "meta": {}}
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr("header.json", json.dumps(header))
        archive.writestr("a.npy", member)
    with pytest.raises(ValueError, match=f"saved is damaged.*{words}"):
        load_archive(path, "note", 1)


def test_every_cut_of_a_file_is_refused(path):
    save_archive(path, "note", 1, {}, {"a": np.arange(3)})
    content = path.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="damaged"):
            load_archive(path, "note", 1)


@posix
def test_an_endless_device_is_not_read():
    with pytest.raises(ValueError, match="empty"):
        load_archive("/dev/zero", "note", 1)


def test_a_failed_save_keeps_the_old_file_and_leaves_nothing_else(path):
    with pytest.raises(ValueError, match="allow_pickle"):
        save_archive(path, "note", 1, {}, {"a": np.array([None])})
    assert load_archive(path, "note", 1)[1] == {"age": "old"}
    assert list(path.parent.iterdir()) == [path]


def test_an_error_names_the_path_that_was_asked_for(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        save_archive(tmp_path / "missing" / "saved", "note", 1, {}, {})
    assert caught.value.filename == str(tmp_path / "missing" / "saved")


@posix
def test_a_full_disk_is_an_error_that_loses_nothing(path):
    code = """
        import resource, sys, batchsim
        snapshot = batchsim.make("CartPole-v1", 1000).snapshot()
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        try:
            snapshot.save(sys.argv[1])
        except OSError as error:
            print(error.errno, error.filename)
    """
    assert run_python(code, path) == f"{errno.EFBIG} {path}"
    assert load_archive(path, "note", 1)[1] == {"age": "old"}
    assert list(path.parent.iterdir()) == [path]


@posix
def test_a_kill_during_a_save_keeps_the_old_file(path):
    code = """
        import os, signal, sys, numpy
        from batchsim.support.files import save_archive

        class Fatal:
            def __array__(self, *args, **kwargs):
                os.kill(os.getpid(), signal.SIGKILL)

        save_archive(sys.argv[1], "note", 1, {}, {"written": numpy.zeros(10**5), "next": Fatal()})
    """
    with start_python(code, path) as process:
        assert process.wait() == -signal.SIGKILL
    assert load_archive(path, "note", 1)[1] == {"age": "old"}
    save_archive(path, "note", 1, {"age": "new"}, {})
    assert load_archive(path, "note", 1)[1] == {"age": "new"}


@posix
def test_a_save_keeps_links_and_permissions(path):
    link = path.with_name("link")
    link.symlink_to(path)
    path.chmod(0o600)
    with atomic_write(link) as stream:
        stream.write(b"new")
    assert link.is_symlink()
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)


@posix
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with atomic_write(tmp_path / "pipe") as stream:
            stream.write(b"through")
        assert reader.read() == b"through"
    assert (tmp_path / "pipe").is_fifo()


def test_a_file_that_is_being_read_is_replaced(tmp_path):
    (target := tmp_path / "busy").write_bytes(b"old")
    with target.open("rb") as reader, atomic_write(target) as stream:
        stream.write(b"new")
        threading.Timer(0.2, reader.close).start()
    assert target.read_bytes() == b"new"


def test_a_file_that_is_being_replaced_is_read(path, monkeypatch):
    refusals = [PermissionError(), PermissionError()]

    def busy_at_first(*arguments):
        if refusals:
            raise refusals.pop()
        return open(*arguments)

    monkeypatch.setattr(files, "_RETRY_SECONDS", (0, 0))  # As on Windows.
    monkeypatch.setattr(files, "open", busy_at_first, raising=False)
    assert load_archive(path, "note", 1) == (1, {"age": "old"}, {})
    assert not refusals
