import pytest

from pcompanion.core.settings import load_settings


@pytest.mark.parametrize("value", ["tcp://10.96.0.7:8080", "udp://[fd00::7]:53"])
def test_port_variable_of_a_kubernetes_service_is_ignored(tmp_path, monkeypatch, value):
    monkeypatch.setenv("PCOMPANION_PORT", value)
    assert load_settings({}).port == 0
    (tmp_path / "settings.toml").write_text("port = 8080")
    assert load_settings({}, tmp_path / "settings.toml").port == 8080
