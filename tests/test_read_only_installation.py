"""Compiled code runs when the installation and the home directory are read-only, and is cached only in private."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from pcompanion.core import cache_directory, temporary_directory

SOURCE_DIRECTORY = Path(cache_directory.__file__).parent
OTHER_USER_ID = 54321
KERNEL = """
from pcompanion.core.compiled import compiled

@compiled
def add_one(value):
    return value + 1
"""
PROGRAM = """
import json, sys
from pathlib import Path
import numba
from pcompanion.core import cache_directory

# The machine's /tmp and /dev/shm are writable, and are not the test's to use.
list_parents = cache_directory._list_untrusted_parents
cache_directory._list_untrusted_parents = lambda: (path for path in list_parents() if path.is_relative_to(Path.cwd()))
from pcompanion.core.kernel import add_one

assert add_one(1) == 2
assert numba.config.CACHE_DIR == ""
print(json.dumps({"cache_path": add_one.stats.cache_path, "hit_count": len(add_one.stats.cache_hits)}))
"""


@pytest.fixture
def root(monkeypatch):
    """Holds an installation. A file blocks `__pycache__` and the home directory, since root ignores permissions."""
    with TemporaryDirectory(dir="/tmp") as name:
        root = Path(name).resolve()
        package = root / "pcompanion" / "core"
        shutil.copytree(SOURCE_DIRECTORY, package, ignore=shutil.ignore_patterns("__pycache__"))
        (package / "kernel.py").write_text(KERNEL)
        for path in (package / "__pycache__", package.parent / "__init__.py", root / "home"):
            path.touch()
        (root / "tmp").mkdir()
        (root / "tmp").chmod(0o1777)
        monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
        monkeypatch.setattr(cache_directory, "__file__", str(package / "cache_directory.py"))
        monkeypatch.setattr(cache_directory, "_list_untrusted_parents", lambda: [root / "tmp"])
        yield root


def run_kernel(root, **variables):
    environment = {"HOME": str(root / "home")} | variables
    result = subprocess.run([sys.executable, "-c", PROGRAM], cwd=root, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_a_kernel_runs_without_any_cache_directory(root):
    assert run_kernel(root) == {"cache_path": None, "hit_count": 0}


def test_a_second_start_loads_from_a_private_temporary_directory(root):
    runs = [run_kernel(root, TMPDIR=str(root / "tmp")) for _ in range(2)]
    assert [run["hit_count"] for run in runs] == [0, 1]
    (directory,) = (root / "tmp").iterdir()
    assert Path(runs[1]["cache_path"]).is_relative_to(directory)
    assert directory.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("mode", [0o770, 0o707, 0o1777])
def test_a_directory_that_others_can_write_is_skipped(root, mode):
    cache_directory.find_cache_directory().chmod(mode)
    assert cache_directory.find_cache_directory() is None


def test_a_directory_that_others_can_rename_is_skipped(root):
    (root / "tmp").chmod(0o777)
    assert cache_directory.find_cache_directory() is None


def test_a_symbolic_link_is_skipped(root):
    directory = cache_directory.find_cache_directory()
    directory.symlink_to(directory.rename(root / "target"))
    assert cache_directory.find_cache_directory() is None


def test_a_directory_of_another_user_is_skipped(root, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: OTHER_USER_ID)
    assert cache_directory.find_cache_directory() is None


def test_numba_cache_dir_comes_first_if_it_is_writable(root, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(root / "volume"))
    assert cache_directory.find_cache_directory().parent == root / "volume"
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(root / "home" / "cache"))
    assert cache_directory.find_cache_directory().parent == root / "tmp"


def test_an_upgrade_does_not_reuse_the_cache(root, monkeypatch):
    metadata = root / "pcompanion-1.dist-info"
    metadata.mkdir()
    monkeypatch.syspath_prepend(root)
    directories = []
    for file_hash in ("old", "old", "new"):
        (metadata / "RECORD").write_text(f"pcompanion/core/best.py,sha256={file_hash},1\n")
        directories.append(cache_directory.find_cache_directory())
    assert directories[0] == directories[1] != directories[2]


@pytest.mark.parametrize("is_writable", [True, False])
def test_shared_memory_is_used_only_without_a_temporary_directory(root, monkeypatch, is_writable):
    configured = str(root / ("tmp" if is_writable else "home"))
    monkeypatch.setenv("TMPDIR", configured)
    monkeypatch.setattr("tempfile.tempdir", None)
    monkeypatch.setattr("tempfile._candidate_tempdir_list", lambda: [os.environ["TMPDIR"]])
    temporary_directory.ensure_temporary_directory()
    assert os.environ["TMPDIR"] == (configured if is_writable else "/dev/shm")
