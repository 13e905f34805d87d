import pytest

from sentinel.config import load_settings
from tests.support.payloads import CASES, case_messages, decode


def line(sample):
    time = [] if sample.time is None else [f"{sample.time:.15g}"]
    declared = ["counter"] * sample.is_counter + ["gauge"] * sample.is_gauge
    return " | ".join([sample.entity, sample.series, f"{sample.value:.15g}", *time, *declared])


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_case(folder):
    file = folder / "sentinel.toml"
    samples, refused = decode(*case_messages(folder), settings=load_settings(file if file.exists() else None))
    lines = [*map(line, samples), *(f"! {reason} {count}" for reason, count in sorted(refused.items()))]
    assert lines == (folder / "expected.txt").read_text("utf-8").splitlines()
