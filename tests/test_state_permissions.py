"""No other user can read a state, whoever created its directory."""

import os
import stat
from pathlib import Path

import pytest

from pcompanion.core.rejects import Reject
from pcompanion.core.settings import Settings
from pcompanion.streams.state.reject_file import append_rejects
from pcompanion.streams.state.store import writing


@pytest.fixture
def state_directory(tmp_path):
    previous_umask = os.umask(0o022)
    (directory := tmp_path / "state").mkdir()
    yield directory
    os.umask(previous_umask)


def write_state(state_directory, cluster=None):
    with writing(Settings(state=state_directory), cluster):
        append_rejects(state_directory, [Reject("line 1", "a cause", {})])


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def list_exposed_entries(state_directory):
    return [path.name for path in state_directory.iterdir() if get_mode(path) & 0o077]


def deny_chmod(monkeypatch, *denied_paths):
    """As for a path of another owner, which a test cannot create without privileges."""
    chmod = Path.chmod

    def chmod_unless_denied(path, mode):
        if path in denied_paths:
            raise PermissionError
        chmod(path, mode)

    monkeypatch.setattr(Path, "chmod", chmod_unless_denied)


@pytest.mark.parametrize("cluster", [None, "cluster id"])
def test_a_directory_made_beforehand_becomes_private(state_directory, cluster):
    write_state(state_directory, cluster)
    assert get_mode(state_directory) == 0o700
    assert list_exposed_entries(state_directory) == []


def test_the_entries_are_private_in_a_directory_of_another_owner(state_directory, monkeypatch, caplog):
    deny_chmod(monkeypatch, state_directory)
    write_state(state_directory)
    assert list_exposed_entries(state_directory) == []
    for path in state_directory.iterdir():  # as Kubernetes does at each mount with fsGroup
        path.chmod(get_mode(path) | 0o060)
    write_state(state_directory)
    assert list_exposed_entries(state_directory) == []
    assert get_mode(state_directory) == 0o755
    assert not caplog.text


def test_an_entry_that_cannot_be_protected_is_reported(state_directory, monkeypatch, caplog):
    (state_directory / "db").mkdir()
    deny_chmod(monkeypatch, state_directory, state_directory / "db")
    write_state(state_directory)
    assert f"Other users may read {state_directory / 'db'}" in caplog.text


def test_a_shared_sticky_directory_keeps_its_mode(state_directory):
    state_directory.chmod(0o1777)
    write_state(state_directory)
    assert get_mode(state_directory) == 0o1777
    assert list_exposed_entries(state_directory) == []
