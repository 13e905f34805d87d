"""collectd: `1790000000.250:0.8:0.6:0.5` and a NUL, on `PREFIX/HOST/PLUGIN[-INSTANCE]/TYPE[-INSTANCE]`.

By default collectd sends rates, so nothing here is a counter. The types that it never accumulates are gauges.
"""

from sentinel.common.samples import NO_TIME
from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.decode.topics import Route
from sentinel.ingest.formats.limits import MAX_READING_FIELDS, check_count, check_name_length
from sentinel.ingest.formats.names import to_text
from sentinel.ingest.formats.reading import ALL_GAUGES, UNTYPED, Format, Keys, Readings, Subject, broken
from sentinel.ingest.formats.times import Clock

# What the values of a type with several are called. Those of other types are numbered.
_VALUE_NAMES = {
    kind: tuple(names.split())
    for names, kinds in {
        "rx tx": "if_dropped if_errors if_octets if_packets io_octets io_packets memcached_octets mysql_octets "
        "node_octets serial_octets",
        "read write": "disk_latency disk_merged disk_octets disk_ops disk_time io_ops ps_disk_octets ps_disk_ops",
        "shortterm midterm longterm": "load",
        "io_time weighted_io_time": "disk_io_time",
        "used free": "df",
        "queries responses": "dns_octets",
        "processes threads": "ps_count",
        "user syst": "ps_cputime",
        "minflt majflt": "ps_pagefaults vmpage_faults",
        "in out": "vmpage_io",
        "current worst threshold pretty": "smart_attribute",
    }.items()
    for kind in kinds.split()
}
# Common types whose values are all GAUGE in types.db. `uptime` is too, but it only grows.
_GAUGES = frozenset(
    {
        *("gauge", "percent", "percent_bytes", "percent_inodes", "bytes", "count", "load", "users", "entropy"),
        *("memory", "swap", "df", "df_complex", "df_inodes", "cpufreq", "queue_length", "pending_operations"),
        *("ps_state", "ps_count", "ps_rss", "ps_vm", "tcp_connections", "current_connections", "latency", "ping"),
        *("response_time", "temperature", "humidity", "pressure", "voltage", "current", "power", "fanspeed"),
    }
)


def read(payload: bytes, route: Route, clock: Clock) -> Readings:
    time, *values = payload.rstrip(b"\0\r\n").split(b":", MAX_READING_FIELDS + 1)
    check_count(len(values), MAX_READING_FIELDS, "fields in a reading")
    try:
        seconds = NO_TIME if time == b"N" else float(time)
        fields = (
            {"value": _value(values[0])}
            if len(values) == 1
            else {f"value {at}": _value(v) for at, v in enumerate(values)}
        )
    except ValueError:
        raise broken("not collectd's TIME:VALUE", payload) from None
    return ((FORMAT, len(values), fields, seconds),)


def _value(raw: bytes) -> float | str:
    return to_text(raw) if raw == b"U" or 0x5F in raw else float(raw)  # U is "unknown"; float() reads 1_0 as ten


def _identify(topic: str, count: int, keys: Keys) -> Subject:
    if topic.count("/") < 2:
        raise RejectedError("malformed", "a collectd topic ends in HOST/PLUGIN/TYPE")
    check_name_length(len(topic))
    *_, host, plugin, kind = topic.split("/")
    type_name = kind.partition("-")[0]
    names, types = _VALUE_NAMES.get(type_name, ()), ALL_GAUGES if type_name in _GAUGES else UNTYPED
    keys = tuple(key.removeprefix("value ") for key in keys)
    if len(names) == count > 1:
        keys = tuple(names[int(key)] for key in keys)
    fields = (kind,) if count == 1 else tuple(f"{kind}.{key}" for key in keys)
    return Subject(entity=host, measurement=plugin, tags=(("host", host),), fields=fields, types=types)


FORMAT = Format("collectd", _identify)
