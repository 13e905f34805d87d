import subprocess
import sys

import pytest

INPUTS = {
    "replay": "time,load\n" + "".join(f"{1767571200 + 60 * n},{n % 7 + 100 * (n > 90)}\n" for n in range(100)),
    "visitors": "".join(
        f'192.0.2.{n % 9} - - [05/Jan/2026:00:{n:02}:00 +0000] "GET /{n} HTTP/1.1" 200 1 "-" "-"\n' for n in range(60)
    ),
}


@pytest.mark.parametrize("command", INPUTS)
def test_a_second_run_loads_neither_the_compiler_nor_the_daemon(command, tmp_path):
    (tmp_path / "input").write_text(INPUTS[command])
    words = [sys.executable, "-X", "importtime", "-m", "sentinel", command, tmp_path / "input"]
    for _ in range(2):
        said = subprocess.run(words, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in said.splitlines()}
    assert "numpy" in imported
    assert not imported & {"numba", "scipy", "holidays", "flask", "paho", "rich", "sentinel.runtime"}
