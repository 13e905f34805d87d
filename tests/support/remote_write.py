"""Writes requests of Prometheus's remote write. A series is its labels, with the name under `__name__`."""

import cramjam

from sentinel.ingest.http.push import PROTOBUF, REMOTE_WRITE_PATH, Push
from sentinel.ingest.http.remote_write_messages import MESSAGES

PROTOS = {1: "prometheus.WriteRequest", 2: "io.prometheus.write.v2.Request"}
TYPES = {"counter": 1, "gauge": 2, "histogram": 3, "summary": 5}


def series(name, instance="web1:9100", job="node", **labels):
    return {"__name__": name, "instance": instance, "job": job} | labels


def encode(entries, version=1, types=None, units=None):
    """An entry is a series and its points: pairs of a time in seconds and a value, or a native histogram's fields."""
    request, symbols = MESSAGES["Request" if version == 1 else "Request2"](), {"": 0}
    for labels, *points in entries:
        one = request.series.add()
        for key, value in sorted(labels.items()):
            if version == 1:
                one.labels.add(name=key.encode(), value=value.encode())
            else:
                one.references.extend(symbols.setdefault(text, len(symbols)) for text in (key, value))
        if version == 2 and (kind := (types or {}).get(labels.get("__name__"))):
            one.metadata.type = TYPES[kind]
        if version == 2 and (unit := (units or {}).get(labels.get("__name__"))):
            one.metadata.unit = symbols.setdefault(unit, len(symbols))
        for time, value in points:
            if isinstance(value, dict):
                one.histograms.add(timestamp=round(time * 1000), **value)
            else:  # Prometheus leaves out a zero
                one.samples.add(timestamp=round(time * 1000), **{"value": value} if value != 0 else {})
    if version == 2:
        request.symbols.extend(text.encode() for text in symbols)
    for name, kind in (types or {}).items() if version == 1 else ():
        request.families.add(name=name.encode(), type=TYPES[kind], unit=(units or {}).get(name, "").encode())
    return compress(request.SerializeToString())


def compress(body):
    return bytes(cramjam.snappy.compress_raw(body))


def headers(version=1):
    kind = PROTOBUF if version == 1 else f"{PROTOBUF};proto={PROTOS[version]}"
    spelt = "0.1.0" if version == 1 else "2.0.0"
    return {"Content-Type": kind, "Content-Encoding": "snappy", "X-Prometheus-Remote-Write-Version": spelt}


def as_push(entries, version=1, types=None):
    return Push(REMOTE_WRITE_PATH, PROTOBUF, PROTOS[version], "snappy", encode(entries, version, types))
