"""The metrics about a daemon or a worker itself: its broker, its disk or streams, and its settings."""

from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter

from sentinel.common.exposition import family, label_set, single
from sentinel.serve.metrics.labels import totals
from sentinel.serve.source import ClusterHealth, Health

_STORE_FAMILIES = {
    "failures": ("state_write_failures_total", "Failed writes of the journal or a checkpoint."),
    "journal_bytes": ("journal_bytes", "Journalled since the latest checkpoint."),
    "replay_seconds": ("journal_replay_seconds", "The work that a restart after a crash would do again."),
    "checkpoints": ("checkpoints_total", "Checkpoints written."),
    "checkpoint_time": ("checkpoint_time_seconds", "When the latest checkpoint was finished."),
    "checkpoint_bytes": ("checkpoint_bytes", "The size of the latest checkpoint."),
    "checkpoint_seconds": ("checkpoint_duration_seconds", "How long the latest checkpoint took."),
    "pause_seconds": ("checkpoint_pause_seconds", "How long the latest checkpoint held up ingest."),
}


def process_families(health: Health) -> Iterator[str]:
    if losses := health.broker:
        yield single("mqtt_catching_up", "1 while reading what the broker queued.", int(health.catching_up))
        text = "Messages that came at QoS 0, which a restart can lose."
        yield single("mqtt_qos0_messages_total", text, losses.at_qos0)
        text = "The broker's count of drops, for all its clients."
        yield single("broker_dropped_messages_total", text, losses.dropped)
    if health.cluster:
        yield from _cluster_families(health.cluster)
    if health.stores:
        text = "0 from a failed write until all is on disk again."
        yield totals("state_healthy", text, health.stores, lambda status: int(status.problem is None))
        for field, (name, text) in _STORE_FAMILIES.items():
            yield totals(name, text, health.stores, attrgetter(field))
    yield from health.notifications
    text = "0 if the latest SIGHUP left the old settings in force."
    yield single("config_reload_successful", text, int(health.reloaded))


def _cluster_families(cluster: ClusterHealth) -> Iterator[str]:
    text = "1 for each partition that this worker owns and has caught up with."
    yield family("cluster_partition_owned", text, *_by("partition", cluster.partitions_owned))
    text = "The age of the oldest message that the partition may not have applied."
    yield family("cluster_partition_lag_seconds", text, *_by("partition", cluster.partition_lags))
    yield family("cluster_inlet_owned", "1 for each inlet that this worker owns.", *_by("inlet", cluster.inlets_owned))
    text = "The age of the oldest message that the inlet may not have passed on."
    yield family("cluster_inlet_lag_seconds", text, *_by("inlet", cluster.inlet_lags))
    text = "Messages and records that were never applied."
    yield family("partition_lost_total", text, *_by("partition", cluster.lost))
    text = "When the latest of them was missed."
    yield family("partition_loss_time_seconds", text, *_by("partition", cluster.loss_times))


def _by(label: str, values: Mapping[int, float]) -> tuple[list[str], Iterable[float]]:
    return [label_set(**{label: number}) for number in values], values.values()
