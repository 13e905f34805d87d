import pytest

from sentinel.common.errors import UserError
from sentinel.config import load_settings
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
        ("[http]\ntoken = ''", "http.token"),
        ("[mqtt]\ntopics = ['$share/group/#']", "shared subscription"),
        ("[mqtt]\ntopics = ['a/#/b']", "not a topic filter"),
        ("[mqtt]\ntopics = ['a+']", "not a topic filter"),
        ("[mqtt]\ntopics = ['']", "not a topic filter"),
        ("[mqtt]\nbroker = 'localhost:1883'", "must be a URL"),
        ("[mqtt]\nbroker = 'mqtt://localhost:99999'", "must be a URL"),
        ("[mqtt]\nembedded_listen = '0.0.0.0:1883'", "needs a username and a password"),
        ("[mqtt]\nbroker = 'mqtt://localhost'\nca_file = 'ca.crt'", "not one for TLS"),
        ("[mqtt]\nbroker = 'mqtts://localhost'\nca_file = 'ca.crt'", "cannot read ca_file"),
        ("[mqtt]\nbroker = 'mqtts://localhost'\ncert_file = 'sentinel.toml'", "must be PEM"),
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


def test_secrets_come_from_files_beside_the_settings_or_from_variables(write, tmp_path, monkeypatch):
    (tmp_path / "password").write_bytes(b"\xef\xbb\xbfhunter 2\r\n")
    monkeypatch.setenv("SENTINEL_HTTP_TOKEN", "0123")
    settings = load_settings(write("[mqtt]\nusername = 'me'\npassword_file = 'password'\nversion = 5"))
    assert (settings.mqtt.password.reveal(), settings.http.token.reveal()) == ("hunter 2", "0123")
    assert "hunter" not in repr(settings)


@pytest.mark.parametrize(
    "text",
    [
        "broker = 'mqtt://me:hunter2@localhost'",
        "broker = 'mqtt://me:hunter2/x@localhost'",
        "broker = 'mqtt://me:hunter2'",
        "password = 'hunter2'",
        "password = ['hunter2']",
        "password = hunter2",
        "password_file = 'hunter2'",
    ],
)
def test_no_error_shows_a_secret(write, text):
    with pytest.raises(UserError) as error:
        load_settings(write(f"[mqtt]\n{text}"))
    assert "hunter2" not in str(error.value)


def test_the_state_folder_is_the_platforms_unless_one_is_given(write, tmp_path):
    assert load_settings().state.path.is_relative_to(tmp_path)
    assert load_settings(write("[state]\nfolder = 'here'")).state.path == tmp_path / "here"
    assert load_settings(state=tmp_path / "there").state.path == tmp_path / "there"
