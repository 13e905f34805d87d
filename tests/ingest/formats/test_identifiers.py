import pytest

from sentinel.ingest.formats.identifiers import Role, is_epoch, may_be_clock, role_of, tells_devices_apart

NOT_METRICS = {
    Role.IDENTIFIER: "id device_id uplink_id node_id gateway_id dev_eui message_uuid imei channel idx if_index unit_no",
    Role.ADDRESS: "dev_addr address ip_address mac mac_address ieee_addr network_address ip src_ip bssid",
    Role.SERIAL: "serial serial_number serial_no sn device_sn inverter_serial",
    Role.SEQUENCE: "seq seq_no seq_num sequence sequence_number msg_seq f_cnt f_cnt_up bd_seq frame_counter",
    Role.PORT: "port f_port src_port remote_port port_number",
    Role.CLOCK: "ts timestamp time_stamp timestamp_ms unix_time last_seen date_time tst",
}
METRICS = """
    idle valid invalid uptime response_time ports_open ip_packets humid grid fluid liquid acid lid hybrid rapid void
    solid paid mid import export support report transport grid_export trip slip drip skip chip tip snr uv_index
    heat_index serial_errors seq_scan port_errors port_state port1 channel_1 channel.0 port.value ch1 left_channel
    requests_per_ip connections_by_port unique_ip num_ip has_address energy_to_date up_to_date zero_sequence
    voltage_negative_sequence gpu_clock time_idle io_time cpu.usage_idle volts watts counts update candidate vin no no2
    id_fan_speed address_errors ip.forwarded mac_errors frames packets process_num humidity{id=3} device.temp value s
    cpu.seconds conversion inversion stats ts_offset date_errors pid_output sensor.value node_num
"""


def spellings(name: str) -> list[str]:
    first, *rest = words = name.split("_")
    camel = first + "".join(map(str.title, rest))
    plain = [name, name.upper(), "-".join(words), " ".join(words), "".join(words), "".join(words).upper()]
    return [*plain, camel, camel[0].upper() + camel[1:]]


@pytest.mark.parametrize("role", NOT_METRICS)
def test_a_role_is_found_in_any_spelling_and_at_any_depth(role: Role) -> None:
    places = ("{}", "a.0.{}", "status/{}", "net.{}{{port=1}}")
    names = [place.format(s) for name in NOT_METRICS[role].split() for s in spellings(name) for place in places]
    assert [name for name in names if role_of(name) is not role] == []


def test_metrics_stay_metrics() -> None:
    assert [s for name in METRICS.split() for s in spellings(name) if role_of(s)] == []


def test_a_name_may_end_in_its_unit_or_lie_over_two_steps() -> None:
    assert {role_of(name) for name in ("minute_ts", "createdAt", "timestamp.seconds")} == {Role.CLOCK}
    assert role_of("serial.number") is role_of("status/serial_number/value") is Role.SERIAL


def test_id_is_a_metric_among_its_kin() -> None:
    assert role_of("id", ("us", "sy", "id", "wa")) is None
    assert role_of("motor.Id", ("motor.Id", "motor.Iq")) is None
    assert role_of("id", ("id", "temperature")) is Role.IDENTIFIER


def test_only_lasting_identifiers_tell_devices_apart() -> None:
    lasting = "id ID deviceId sensorid pump_id serial SerialNumber sn mac macAddress devEui uuid channel imei data.id"
    passing = "uplinkId message_id msgid traceId devAddr ip seq port ts pid gatewayId bssid status_id order_no idle"
    assert [name for name in lasting.split() if not tells_devices_apart(name)] == []
    assert [name for name in passing.split() if tells_devices_apart(name)] == []


def test_some_names_are_clocks_only_by_their_value() -> None:
    assert all(map(may_be_clock, ["start_time", "sys.time", "lastUpdate", "gwTime", "dt"]))
    assert not any(
        map(may_be_clock, ["bytes", "response_time", "net.sent", "uptime", "total_time", "cpu_time_ms", "memory.used"])
    )
    assert [is_epoch(value) for value in (1767607200, 1767607200e3, 250, 8e9)] == [True, True, False, False]
