import random
import re

import pytest

from sentinel.common.quantities import UNITS, duration, told_apart, unit_of, written


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("node_memory_MemAvailable_bytes", "bytes"),
        ("mem.used", "bytes"),
        ("mem.used_percent", "percent"),
        ("disk.inodes_used{path=/bytes}", ""),
        ("cpu.usage_idle{cpu=cpu0}", "percent"),
        ("CPU %", "percent"),
        ("cache_hit_ratio", "ratio"),
        ("http_request_duration_seconds_mean{code=200}", "seconds"),
        ("http_request_duration_seconds_count", ""),
        ("latency_ms", "ms"),
        ("responseTimeMs", "ms"),
        ("Latency (s)", "seconds"),
        ("us_east.orders", ""),
        ("requests_per_second", "/s"),
        ("Disk Read Bytes/sec", "bytes/s"),
        ("rps", "/s"),
        ("last_backup_timestamp_seconds", ""),
        ("items", ""),
        ("", ""),
    ],
)
def test_a_name_tells_its_unit(name, unit):
    assert unit_of(name) == unit


def test_a_declared_unit_beats_the_name_and_a_counter_is_a_rate():
    assert unit_of("net.bytes_recv", is_rate=True) == "bytes/s"
    assert unit_of("requests_total", is_rate=True) == "/s"
    assert unit_of("heap_ms", declared="By") == "bytes"
    assert unit_of("throughput", declared="bit/s") == "bits/s"
    assert unit_of("wait_ms", declared="{request}") == "ms"
    assert unit_of("http.duration_count", True, "s") == "/s"


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (16 * 2**30, "bytes", "16 GiB"),
        (1536, "bytes/s", "1.5 KiB/s"),
        (0.25, "seconds", "250 ms"),
        (2500, "ms", "2.5 s"),
        (0, "ms", "0 ms"),
        (90, "seconds", "90 s"),
        (7200, "seconds", "2 h"),
        (765_432.1, "", "765,400"),
        (12_345, "/s", "12,345/s"),
        (0.000_012_34, "", "0.00001234"),
        (-0.0, "", "0"),
        (0.972, "ratio", "97.2%"),
        (-3.5, "celsius", "-3.5 °C"),
        (100, "percent", "100%"),
    ],
)
def test_a_number_is_written_with_its_unit(value, unit, text):
    assert written(value, unit) == text


def test_no_number_has_an_exponent_or_is_minus_zero_and_close_ones_differ():
    rng = random.Random(0)
    for _ in range(2000):
        value, unit = rng.choice([-1, 1]) * 10 ** rng.uniform(-6, 18), rng.choice(["", "/s", *UNITS])
        texts = told_apart((value, value * (1 + 1e-7)), unit)
        assert len(set(texts)) == 2
        assert not re.search(r"\de|^-0(?![.\d])", texts[0])


def test_a_duration_is_never_negative():
    assert [duration(each) for each in (-0.0, -3, 0.25, 61, 600)] == ["0 s", "0 s", "250 ms", "61 s", "10 min"]
