import pytest

from sentinel.config import load_settings
from sentinel.errors import UserError
from tests.support.programs import run_sentinel


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "sentinel.toml").write_text(text)
        return tmp_path / "sentinel.toml"

    return write


def test_flags_beat_variables_and_variables_beat_the_file(write, monkeypatch):
    file = write("[detection]\nepsilon = 0.1\n")
    assert load_settings(file).detection.epsilon == 0.1
    monkeypatch.setenv("SENTINEL_EPSILON", "1e-2")
    assert load_settings(file, epsilon=None).detection.epsilon == 0.01
    assert load_settings(file, epsilon=0.001).detection.epsilon == 0.001


def test_a_list_in_a_variable_is_split_at_commas(monkeypatch):
    monkeypatch.setenv("SENTINEL_MQTT_TOPICS", "a/#, b/+")
    assert load_settings().mqtt.topics == ("a/#", "b/+")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[detection]\nepsilom = 0.1", "did you mean detection.epsilon?"),
        ("epsilon = 0.1", "did you mean detection.epsilon?"),
        ("[detecton]", "did you mean detection?"),
        ("detection = 3", "detection: it must be a table"),
        ("[detection]\nepsilon = 2", "detection.epsilon"),
        ("[detection]\nepsilon = nan", "detection.epsilon"),
        ("[http]\nlisten = '80'", "HOST:PORT"),
        ("timezone = 'Mars/Olympus'", "Mars/Olympus"),
        ("[http", "not valid TOML"),
    ],
)
def test_a_bad_setting_is_named(write, text, message):
    with pytest.raises(UserError) as error:
        load_settings(write(text))
    assert message in str(error.value)


def test_a_misspelt_variable_is_an_error_but_another_programs_is_not(monkeypatch):
    monkeypatch.setenv("SENTINEL_SERVICE_HOST", "10.0.0.1")
    monkeypatch.setenv("SENTINEL_PORT", "tcp://10.0.0.1:9464")
    load_settings()
    monkeypatch.setenv("SENTINEL_EPSILOM", "0.1")
    with pytest.raises(UserError, match="did you mean SENTINEL_EPSILON"):
        load_settings()


def test_check_config_exits_by_the_verdict(write):
    assert run_sentinel("check-config", write("")).returncode == 0
    result = run_sentinel("check-config", write("nonsense = 1"))
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert "unknown setting nonsense" in result.stderr
