"""A unit that Prometheus's formats declare reaches the charts, whatever the name says."""

import pytest

from sentinel.cluster.routing import records
from sentinel.ingest.mqtt.message import Message
from tests.support.pushing import Receiver
from tests.support.remote_write import series

DECLARED = {"heap": "bytes", "sent": "bytes", "busy": "ratio", "wait": "milliseconds", "heat": "joules"}
TYPES = {"heap": "gauge", "sent": "counter", "busy": "gauge", "wait": "histogram", "heat": "gauge"}
SAMPLES = ("heap", "sent_total", "busy", "heat", "wait_sum", "wait_count")
SHOWN = {"heap": "bytes", "sent_total": "bytes/s", "busy": "ratio", "heat": ""}
SHOWN |= {"wait:mean": "ms", "wait:p95": "ms", "wait_count": "/s"}


def units_in(receiver, entity):
    charts = receiver.client.get("/api/entity/charts", query_string={"entity": entity}).json["charts"]
    return {chart["series"]: chart["unit"] for chart in charts}


@pytest.mark.parametrize("in_a_cluster", [False, True])
def test_openmetrics(in_a_cluster):
    receiver = Receiver()
    head = "".join(f"# TYPE {name} {TYPES[name]}\n# UNIT {name} {unit}\n" for name, unit in DECLARED.items())
    for n in range(1, 4):
        lines = [f"{name} {n}\n" for name in (*SAMPLES, 'wait_bucket{le="4"}', 'wait_bucket{le="+Inf"}')]
        message = Message("metrics/web1", f"{head}{''.join(lines)}# EOF\n".encode())
        entries = receiver.dispatcher.decode([message], receiver.now)
        for entry in records.unpack(records.pack(entries)) if in_a_cluster else entries:
            receiver.state.apply(entry)
        receiver.wait(15, 5)
    assert units_in(receiver, "web1") == SHOWN


@pytest.mark.parametrize("version", [1, 2])
def test_remote_write_even_if_it_tells_them_late(version):
    receiver = Receiver()
    every = [*map(series, SAMPLES), series("wait_bucket", le="4"), series("wait_bucket", le="+Inf")]
    names = [each["__name__"] for each in every] if version == 2 else DECLARED
    types, units = ({name: of[name.partition("_")[0]] for name in names} for of in (TYPES, DECLARED))
    for n in range(1, 7):
        metadata = (types, units) if version == 2 or n == 3 else ()
        assert receiver.write([(each, (receiver.now, n)) for each in every], version, *metadata).status_code < 300
        receiver.wait(15, 5)
    assert units_in(receiver, "web1:9100") == SHOWN
    assert set(receiver.fates) <= {"accepted"}
