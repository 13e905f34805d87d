"""Writes payloads.json with an encoder that is not ours. It needs an older paho, so it has an environment of its own:

uv run --no-project --with pysparkplug python tests/testdata/sparkplug/record.py
"""

import json
from pathlib import Path

import pysparkplug as spb
from pysparkplug import DataType as Type
from pysparkplug._protobuf import sparkplug_b_pb2

T = 1_790_000_000_000


def metric(name, kind, value, alias=None, at=T, **more):
    return spb.Metric(at, name, kind, value=value, alias=alias, **more)


def session(number):
    return metric("bdSeq", Type.INT64, number)


def node_birth(number, at):
    metrics = session(number), metric("Node Control/Rebirth", Type.BOOLEAN, False), metric("load", Type.FLOAT, 0.5, 1)
    return spb.NBirth(at, 0, metrics).encode(include_dtypes=True)


def device_birth(at, flow, heat):
    metrics = (
        metric("flow", Type.DOUBLE, 7.25, flow, at=T - 86_400_000),
        metric("Motor/heat", Type.INT16, -5, heat),
        metric("tilt", Type.INT8, -128, 4),
        metric("offset", Type.INT32, -70_000, 5),
        metric("balance", Type.INT64, -(1 << 40), 6),
        metric("strokes", Type.UINT32, 4_000_000_000, 7),
        metric("running", Type.BOOLEAN, True, 8),
        metric("recipe", Type.STRING, "A", 9),
        metric("Serial Number", Type.UINT32, 123456, 10),
        metric("level", Type.INT16, None, 11, is_null=True),
        metric("Device Control/Scan Rate", Type.INT32, 1000, 12),
        metric("phases", Type.INT16_ARRAY, (-1, 2), 13),
        metric("doors", Type.BOOLEAN_ARRAY, (True, False, True), 14),
    )
    return spb.DBirth(at, 1, metrics).encode(include_dtypes=True)


def data(at, *metrics):
    return spb.DData(at, 2, metrics).encode()


def by_alias(alias, kind, value, at, **more):
    return metric(None, kind, value, alias, at, **more)


def structured(is_birth):
    """The library has no classes for these, but it has the specification's compiled schema."""
    payload = sparkplug_b_pb2.Payload(timestamp=T + 1000 * (not is_birth))
    if is_birth:
        definition = payload.metrics.add(name="MotorType", datatype=19).template_value
        definition.is_definition = True
        definition.metrics.add(name="rpm", datatype=3, int_value=0)
        motor = payload.metrics.add(name="motor", alias=1, datatype=19).template_value
        motor.template_ref = "MotorType"
        motor.metrics.add(name="rpm", datatype=3, int_value=900)
        table = payload.metrics.add(name="tanks", alias=2, datatype=16).dataset_value
    else:
        payload.metrics.add(alias=1).template_value.metrics.add(name="rpm", int_value=(1 << 32) - 900)
        table = payload.metrics.add(alias=2).dataset_value
    table.num_of_columns = 2
    table.columns.extend(["name", "level"])
    table.types.extend([12, 2])
    for name, level in [("east", 3), ("west", 65535)][:: 1 if is_birth else -1]:
        row = table.rows.add()
        row.elements.add(string_value=name)
        row.elements.add(int_value=level)
    return payload.SerializeToString()


PAYLOADS = {
    "node birth 1": node_birth(1, T),
    "node birth 2": node_birth(2, T + 60_000),
    "node death 1": spb.NDeath(None, session(1)).encode(include_dtypes=True),
    "node death 2": spb.NDeath(None, session(2)).encode(include_dtypes=True),
    "device birth": device_birth(T, flow=2, heat=3),
    "device birth with swapped aliases": device_birth(T + 60_000, flow=3, heat=2),
    "device death": spb.DDeath(T + 30_000, 3).encode(),
    "data": data(T + 10_000, by_alias(2, Type.DOUBLE, 8.5, T + 9_000), by_alias(3, Type.INT16, -6, T + 9_000)),
    "later data": data(T + 70_000, by_alias(2, Type.INT16, -7, T + 70_000)),
    "null": data(T + 20_000, by_alias(2, Type.DOUBLE, None, T + 20_000, is_null=True)),
    "history": data(T + 20_000, *(by_alias(2, Type.DOUBLE, n, T + 1000 * n, is_historical=True) for n in (3, 1, 2))),
    "unknown alias": data(T + 20_000, by_alias(99, Type.DOUBLE, 1.0, T), by_alias(2, Type.DOUBLE, 9.0, T + 20_000)),
    "named data": data(T + 20_000, metric("flow", Type.DOUBLE, 4.0, at=T + 20_000)),
    "structured birth": structured(is_birth=True),
    "structured data": structured(is_birth=False),
}
recorded = {name: payload.hex() for name, payload in PAYLOADS.items()}
Path(__file__).with_name("payloads.json").write_text(json.dumps(recorded, indent=1) + "\n")
