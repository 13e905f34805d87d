import pytest

from tests.support.payloads import CASES, case_messages, case_settings, decode


def line(sample):
    time = [] if sample.time is None else [f"{sample.time:.15g}"]
    declared = ["counter"] * sample.is_counter + ["gauge"] * sample.is_gauge
    return " | ".join([sample.entity, sample.series, f"{sample.value:.15g}", *time, *declared])


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_case(folder):
    samples, refused = decode(*case_messages(folder), settings=case_settings(folder))
    lines = [*map(line, samples), *(f"! {reason} {count}" for reason, count in sorted(refused.items()))]
    assert lines == (folder / "expected.txt").read_text("utf-8").splitlines()
