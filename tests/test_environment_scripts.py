"""The scripts select the required Python and Java, whichever versions come first on PATH."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from java_tools import find_java_tool

ROOT = Path(__file__).parents[1]
# Stands in for the download of uv and the libraries. `uv venv` gets its interpreter from the test.
FAKE_UV = f"""
echo "$*" >>uv.log
[ "$1" != venv ] || {{ rm -rf .venv && mkdir -p .venv/bin && ln -s '{sys.executable}' .venv/bin/python; }}
"""


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def checkout(tmp_path):
    checkout = tmp_path / "a checkout"
    shutil.copytree(ROOT / "scripts", checkout / "scripts", ignore=shutil.ignore_patterns("__pycache__"))
    for name in (".python-version", "pyproject.toml"):
        shutil.copy(ROOT / name, checkout)
    (checkout / "requirements.lock").write_text("uv==1.0\n")
    write_script(checkout / ".cache/uv-1.0/bin/uv", FAKE_UV)
    return checkout


def run_install(checkout):
    """Returns the arguments of each call of uv."""
    (checkout / "uv.log").write_text("")
    subprocess.run([checkout / "scripts/install"], cwd="/", check=True)
    return (checkout / "uv.log").read_text().splitlines()


def test_a_venv_of_another_python_is_replaced(checkout):
    run_install(checkout)
    (checkout / ".venv/bin/python").unlink()
    write_script(checkout / ".venv/bin/python", "echo Python 3.11.7")
    version = (ROOT / ".python-version").read_text().strip()
    assert run_install(checkout)[0].startswith(f"venv --quiet --clear --seed --python {version} ")


def test_only_a_change_reinstalls_and_it_does_so_from_the_lock_file(checkout):
    run_install(checkout)
    assert run_install(checkout) == []
    (checkout / "requirements.lock").write_text("torch==9.0\nuv==1.0\n")
    calls = run_install(checkout)
    assert [call.split()[-1] for call in calls] == ["torch", ".[dev]"]
    assert all("--constraints requirements.lock" in call for call in calls)


def test_an_old_java_on_path_gives_way_to_java_home(tmp_path, monkeypatch):
    for version in (17, 25):
        write_script(tmp_path / f"jdk{version}/bin/java", f"echo 'openjdk version \"{version}.0.1\"' >&2")
    monkeypatch.setattr(os, "environ", {"PATH": str(tmp_path / "jdk17/bin"), "XDG_CACHE_HOME": str(tmp_path)})
    assert find_java_tool("java") is None
    monkeypatch.setenv("JAVA_HOME", str(tmp_path / "jdk25"))
    assert find_java_tool("java") == str(tmp_path / "jdk25/bin/java")
    assert find_java_tool("javac") is None
