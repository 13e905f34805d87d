"""Settings of the payload decoder."""

from typing import Annotated

from msgspec import Meta

from sentinel.common.settings_section import Section
from sentinel.ingest.decode.topic_rules import TopicRule, filters_pattern

IGNORED_TOPICS = (
    # Not metrics
    "$SYS/#",
    "visitors/#",
    "sentinel/confirmed/#",
    # Home Assistant and ESPHome
    "homeassistant/+/+/config",
    "homeassistant/+/+/+/config",
    "homeassistant/+/+/last_*",
    "homeassistant/status",
    "esphome/discover/#",
    "+/switch/+/command",
    # zigbee2mqtt
    "zigbee2mqtt/bridge/#",
    "zigbee2mqtt/+/availability",
    "zigbee2mqtt/+/+/availability",
    "zigbee2mqtt/+/set/#",
    "zigbee2mqtt/+/get/#",
    "zigbee2mqtt/+/+/set/#",
    "zigbee2mqtt/+/+/get/#",
    # Tasmota
    "tasmota/discovery/#",
    "cmnd/#",
    "+/cmnd/+",
    "+/+/LWT",
    "tele/+/INFO*",
    "+/tele/INFO*",
    "tele/+/RESULT",
    "stat/+/RESULT",
    "+/stat/RESULT",
    "stat/+/STATUS*",
    "+/stat/STATUS*",
    # Shelly
    "shellies/announce",
    "shellies/+/announce",
    "shellies/+/info",
    "shellies/+/online",
    "shellies/+/+/+/command",
    # Sparkplug's commands, and the states of its host applications
    "spBv1.0/+/*CMD/#",
    "spBv1.0/STATE/#",
    # Z-Wave JS, Frigate and Victron
    "zwave/_*/#",
    "frigate/events",
    "frigate/reviews",
    "frigate/+/+/snapshot",
    "R/+/keepalive",
    # Cloud device shadows, which repeat what the device has reported
    "$aws/things/+/shadow/get/#",
    "$aws/things/+/shadow/update/d*",
    "$aws/things/+/shadow/update/rejected",
    # Homie
    "+/+/$*/#",
    "+/+/+/$*",
    "+/+/+/+/$*",
    "homie/+/+/+/set",
)

IGNORED_SERIES = (
    # Uptime and boot time
    "uptime",
    "uptime_ns",
    "uptime_ms",
    "uptime_format",
    "uptimesec",
    "uptime_s",
    "*uptime_seconds*",
    "*boot_time*",
    "*start_time_seconds",
    "node_time_seconds",
    # Logged-in users
    "n_users",
    "n_unique_users",
    "users.users",
    # Virtual network devices and loop devices, which come and go
    "*=veth*",
    "interface-veth*",
    "veth*.net.*",
    "disk*=loop[0-9]*",
    "node_*=loop[0-9]*",
    "*=/dev/loop[0-9]*",
    "disk-loop[0-9]*",
    "loop[0-9]*.diskio.*",
    # What an exporter or an agent says of itself
    "go_*",
    "promhttp_*",
    "python_gc_*",
    "scrape_*",
    "*_scrape_collector_*",
    "*_scrape_duration_seconds",
    "*_exporter_*duration_seconds*",
    "*_exporter_scrapes_total",
    "*_build_info",
    "node_textfile_mtime_seconds",
    "internal_agent.*",
    "internal_gather.*",
    "internal_memstats.*",
    # Loopback traffic, as Prometheus, Telegraf, OpenTelemetry and collectd name it
    "*net*[{,]device=lo[,}]*",
    "*net*[{,]device=lo0[,}]*",
    "*[{,.]interface=lo[,}]*",
    "*[{,.]interface=lo0[,}]*",
    "*[{,]network.interface.name=lo[,}]*",
    "*[{,]ifdescr=lo[,}]*",
    "*[{,]ifname=lo[,}]*",
    "*.lo.net.*",
    "interface-lo.*",
    "interface-lo0.*",
    # What a Prometheus would send back: its own alerts, and what it has scraped from Sentinel
    "ALERTS{*alertstate=*",
    "ALERTS_FOR_STATE*",
    "sentinel_*{*job=*",
    # Numbers that describe a device and measure nothing
    "version",
    "installed_version",
    "latest_version",
    "ENERGY.Yesterday",
)


class IngestSettings(Section, frozen=True):
    max_message_bytes: Annotated[int, Meta(gt=0)] = 16 << 20
    ignore_topics: tuple[str, ...] = IGNORED_TOPICS
    ignore_series: tuple[str, ...] = IGNORED_SERIES
    also_ignore_topics: tuple[str, ...] = ()  # adds to a list without repeating it
    also_ignore_series: tuple[str, ...] = ()
    keep_series: tuple[str, ...] = ()  # learned although they are in ignore_series, or look like identifiers
    rules: tuple[TopicRule, ...] = ()  # the first whose topic matches applies

    def __post_init__(self) -> None:
        filters_pattern(self.ignore_topics + self.also_ignore_topics)
