"""Reads this machine's CPU, memory, disks and network."""

import contextlib
import socket
import time
from collections.abc import Iterator

import psutil

_READ_ONLY_IMAGES = ("squashfs", "iso9660", "erofs")  # always full


def host_name() -> str:
    return socket.gethostname()


def host_readings(interval: float) -> Iterator[dict[str, float]]:
    """An own-payload reading every `interval` seconds, without end. The first comes within a second."""
    psutil.cpu_percent()
    before, then = _totals(), time.monotonic()
    time.sleep(min(interval, 1.0))
    while True:
        totals, now = _totals(), time.monotonic()
        # Sent as rates, since nothing in the payload marks a counter, and an idle disk's would look like a gauge.
        rates = {
            f"{name}_per_second": max(totals[name] - before[name], 0) / (now - then)
            for name in totals.keys() & before.keys()
        }
        yield {"time": round(time.time(), 3), **_gauges(), **dict(sorted(rates.items()))}
        before, then = totals, now
        time.sleep(max(0, now + interval - time.monotonic()))


def _gauges() -> dict[str, float]:
    gauges = {
        "cpu_percent": psutil.cpu_percent(),
        "load": psutil.getloadavg()[0],
        "memory_used_percent": psutil.virtual_memory().percent,
        "swap_used_percent": psutil.swap_memory().percent,
    }
    mounts = {
        part.device: part.mountpoint for part in psutil.disk_partitions()[::-1] if part.fstype not in _READ_ONLY_IMAGES
    }
    for mount in sorted(mounts.values()) or ["/"]:
        with contextlib.suppress(OSError):  # not this user's to see, or an empty drive
            usage = psutil.disk_usage(mount)
            gauges[f"disk_used_percent:{mount}"] = 100 * usage.used / max(usage.used + usage.free, 1)
    return gauges


def _totals() -> dict[str, float]:
    totals: dict[str, float] = {}
    if disks := psutil.disk_io_counters():
        totals |= {"disk_read_bytes": disks.read_bytes, "disk_written_bytes": disks.write_bytes}
    if network := psutil.net_io_counters():
        totals |= {"network_received_bytes": network.bytes_recv, "network_sent_bytes": network.bytes_sent}
    return totals
