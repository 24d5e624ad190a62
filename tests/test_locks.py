"""The lock that gives a folder one writer."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from logz import InputError, StoreError
from logz.io.locks import FolderLock


def test_any_thread_may_release_the_lock_and_only_then_is_it_free(tmp_path):
    lock = FolderLock(tmp_path)
    with pytest.raises(InputError, match="Another writer"):
        FolderLock(tmp_path)
    with ThreadPoolExecutor() as pool:
        assert pool.submit(lock.folder).result() == tmp_path
        pool.submit(lock.close).result()
    with pytest.raises(InputError, match="is closed"):
        lock.folder()
    lock.close()
    FolderLock(tmp_path).close()


@pytest.mark.parametrize(
    ("number", "message"),
    [
        (errno.ENOLCK, "has no locks"),
        (errno.ENOSYS, "has no locks"),
        (errno.EOPNOTSUPP, "has no locks"),
        (errno.EIO, "Cannot write"),
    ],
)
def test_a_file_system_without_locks_is_named(tmp_path, monkeypatch, number, message):
    def refuse(*arguments):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    with pytest.raises(StoreError, match=message):
        FolderLock(tmp_path)
