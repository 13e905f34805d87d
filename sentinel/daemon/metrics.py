"""The daemon's metrics about its disk, its broker and its settings."""

from collections.abc import Iterator

from sentinel.common.exposition import single
from sentinel.ingest.mqtt.losses import Losses
from sentinel.store.store import Status


def broker_families(losses: Losses, catching_up: bool) -> Iterator[str]:
    yield single("mqtt_catching_up", "1 while reading what the broker queued.", int(catching_up))
    yield single("mqtt_qos0_messages_total", "Messages that came at QoS 0, which a restart can lose.", losses.at_qos0)
    yield single("broker_dropped_messages_total", "The broker's count of drops, for all its clients.", losses.dropped)


def store_families(status: Status) -> Iterator[str]:
    yield single("state_healthy", "0 from a failed write until all is on disk again.", int(status.problem is None))
    yield single("state_write_failures_total", "Failed writes of the journal or a checkpoint.", status.failures)
    yield single("journal_bytes", "Journalled since the latest checkpoint.", status.journal_bytes)
    yield single("checkpoints_total", "Checkpoints written.", status.checkpoints)
    yield single("checkpoint_time_seconds", "When the latest checkpoint was finished.", status.checkpoint_time)
    yield single("checkpoint_bytes", "The size of the latest checkpoint.", status.checkpoint_bytes)
    yield single("checkpoint_duration_seconds", "How long the latest checkpoint took.", status.checkpoint_seconds)
    yield single("checkpoint_pause_seconds", "How long the latest checkpoint held up ingest.", status.pause_seconds)


def reload_family(succeeded: bool) -> str:
    return single("config_reload_successful", "0 if the latest SIGHUP left the old settings in force.", int(succeeded))
