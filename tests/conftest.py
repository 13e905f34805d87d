import sys

import pytest

from tests.support.programs import Mosquitto


@pytest.fixture(autouse=True)
def private_state_folder(tmp_path, monkeypatch):
    """No test touches the state of the user who runs it."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "xdg-state"))
    if sys.platform == "darwin":  # where the folder hangs from the home alone
        monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture
def mosquitto(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker
