from contextlib import closing, contextmanager

import pytest

from sentinel.config import Settings, load_settings
from sentinel.notify.notifier import Notifier
from sentinel.runtime.pipeline import Pipeline
from tests.support.receivers import Hook


@pytest.fixture
def hook():
    with Hook() as server:
        yield server


@pytest.fixture
def settings_of(tmp_path):
    def load(text):
        (tmp_path / "sentinel.toml").write_text(text)
        return load_settings(tmp_path / "sentinel.toml")

    return load


@pytest.fixture
def notifying(settings_of):
    @contextmanager
    def start(text, pipeline=None):
        settings, pipeline = settings_of(text), pipeline or Pipeline(Settings())
        with closing(Notifier()) as notifier:
            notifier.configure(settings.notify, settings.mqtt, settings.http.listen)
            notifier.attach(pipeline)
            yield pipeline, notifier

    return start
