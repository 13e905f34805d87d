"""One typed model of the settings, filled from a TOML file, then SENTINEL_* variables, then flags."""

import difflib
import os
import tomllib
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from msgspec import inspect

from sentinel.cluster.settings import ClusterSettings
from sentinel.common.errors import UserError
from sentinel.common.settings_section import Section
from sentinel.engine.settings import DetectionSettings
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.ingest.settings import IngestSettings
from sentinel.notify.settings import NotifySettings
from sentinel.serve.settings import HttpSettings
from sentinel.store.settings import StateSettings
from sentinel.supervised.settings import ModelSettings, check_names
from sentinel.visitors.settings import VisitorSettings

_PREFIX = "SENTINEL_"
# Short variables for the settings that have a flag; the others are SENTINEL_SECTION_KEY.
_FLAGS = {
    "broker": ("mqtt", "broker"),
    "topics": ("mqtt", "topics"),
    "mqtt_enabled": ("mqtt", "enabled"),
    "self_watch": ("mqtt", "self_watch"),
    "listen": ("http", "listen"),
    "epsilon": ("detection", "epsilon"),
    "state": ("state", "folder"),
    "cluster": ("cluster", "url"),
}
# A variable gives these arrays of tables as a list of one key's values.
_MAIN_KEYS: dict[tuple[str, ...], str] = {
    ("notify", "alertmanager"): "url",
    ("notify", "webhook"): "url",
    ("notify", "mqtt"): "topic",
}
_SECRETS = ("password", "token", "hash_key", "url")  # each can come from the file that its `_file` sibling names


class Settings(Section, frozen=True):
    timezone: str = "UTC"  # of times that name no zone, and of the daily and weekly patterns
    mqtt: BrokerSettings = BrokerSettings()
    ingest: IngestSettings = IngestSettings()
    detection: DetectionSettings = DetectionSettings()
    http: HttpSettings = HttpSettings()
    state: StateSettings = StateSettings()
    cluster: ClusterSettings = ClusterSettings()
    notify: NotifySettings = NotifySettings()
    visitors: VisitorSettings = VisitorSettings()
    model: tuple[ModelSettings, ...] = ()

    def __post_init__(self) -> None:
        check_names(self.model)
        if self.cluster.url and self.notify.mqtt and not self.mqtt.broker:
            raise ValueError("a worker needs mqtt.broker, RabbitMQ's MQTT address, to publish notifications there")
        if self.notify.mqtt and not self.mqtt.enabled:
            raise ValueError("notify.mqtt needs a broker, which --no-broker or mqtt.enabled turns off")
        try:
            ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"timezone {self.timezone!r} is not a name such as Europe/Paris") from None

    @property
    def label_tags(self) -> frozenset[str]:
        return self.detection.all_label_tags

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)


def load_settings(file: Path | None = None, **flags: object) -> Settings:
    """Merge the three sources. A flag that is None was not given."""
    model = inspect.type_info(Settings)
    tree = _read_file(file) if file else {}
    _refuse_unknown_keys(tree, model, "")
    if file:
        _anchor_paths(tree, file.parent)
    given = {_FLAGS[flag]: value for flag, value in flags.items() if value is not None}
    for (*sections, key), value in (_read_environment(model) | given).items():
        table = tree
        for section in sections:
            table = table.setdefault(section, {})
        table[key] = str(value) if isinstance(value, Path) else value
    _read_secrets(tree)
    if tree.get("mqtt", {}).get("version") == 5:  # as TOML reads it without quotes
        tree["mqtt"]["version"] = "5"
    try:
        return msgspec.convert(tree, Settings, strict=False, dec_hook=lambda kind, text: kind(text))
    except msgspec.ValidationError as error:
        cause, _, where = str(error).partition(" - at `$.")
        raise UserError(f"bad setting{where and ' ' + where.rstrip('`')}: {cause}") from None


def _read_file(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"cannot read {file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file} is not valid TOML: {error}") from None


def _anchor_paths(tree: dict[str, Any], folder: Path) -> None:
    """A path in the file counts from the file, wherever Sentinel is started."""
    for key, value in tree.items():
        for table in value if isinstance(value, list) else [value]:
            if isinstance(table, dict):
                _anchor_paths(table, folder)
        if value and isinstance(value, str) and (key in ("folder", "file") or key.endswith("_file")):
            tree[key] = str(folder / os.path.expanduser(value))  # noqa: PTH111 (Path's raises for an unknown user)


def _read_secrets(table: dict[str, Any], where: str = "") -> None:
    for name, value in table.items():
        for inner in value if isinstance(value, list) else [value]:
            if isinstance(inner, dict):
                _read_secrets(inner, f"{where}{name}.")
    for key in _SECRETS:
        setting = f"{where}{key}_file"
        if isinstance(path := table.get(f"{key}_file"), str):
            if key in table:
                raise UserError(f"bad setting {setting}: {where}{key} is set too; keep one of them")
            try:
                table[key] = Path(path).read_text(encoding="utf-8-sig").rstrip("\r\n")
            except (OSError, ValueError) as error:
                # Without the path, in case the secret itself was put there.
                cause = getattr(error, "strerror", "it is not UTF-8 text")
                raise UserError(f"cannot read the file that {setting} names: {cause}") from None


def _leaves(model: inspect.Type, path: tuple[str, ...] = ()) -> dict[tuple[str, ...], inspect.Type]:
    if not isinstance(model, inspect.StructType):
        return {path: model}
    return {
        leaf: kind for field in model.fields for leaf, kind in _leaves(field.type, (*path, field.encode_name)).items()
    }


def _read_environment(model: inspect.Type) -> dict[tuple[str, ...], object]:
    leaves = _leaves(model)
    paths = {_PREFIX + "_".join(path).upper(): path for path in leaves}
    paths |= {_PREFIX + flag.upper(): path for flag, path in _FLAGS.items()}
    found: dict[tuple[str, ...], object] = {}
    for name, text in os.environ.items():
        if name in paths:
            is_list = isinstance(leaves[paths[name]], inspect.VarTupleType)
            items, key = [item.strip() for item in text.split(",") if item.strip()], _MAIN_KEYS.get(paths[name])
            found[paths[name]] = [{key: item} if key else item for item in items] if is_list else text
        elif name.startswith(_PREFIX) and (close := difflib.get_close_matches(name, paths, n=1, cutoff=0.88)):
            # Only near misses: Kubernetes and Redis Sentinel put variables of their own under this prefix.
            raise UserError(f"unknown variable {name}; did you mean {close[0]}?")
    return found


def _refuse_unknown_keys(tree: object, model: inspect.Type, where: str) -> None:
    if isinstance(model, inspect.VarTupleType) and isinstance(tree, list):
        for item in tree:
            _refuse_unknown_keys(item, model.item_type, where)
    elif isinstance(model, inspect.VarTupleType) and isinstance(model.item_type, inspect.StructType):
        name = where.rstrip(".")
        raise UserError(f"bad setting {name}: there can be several, so each is a table headed [[{name}]]")
    elif isinstance(model, inspect.StructType):
        if not isinstance(tree, dict):
            raise UserError(f"bad setting {where.rstrip('.')}: it must be a table of keys")
        fields = {field.encode_name: field.type for field in model.fields}
        for key, value in tree.items():
            if key not in fields:
                anywhere = {path[-1]: ".".join(path) for path in reversed(_leaves(inspect.type_info(Settings)))}
                known = anywhere | {name: where + name for name in fields}
                close = difflib.get_close_matches(key.lower(), known, n=1)
                hint = f"did you mean {known[close[0]]}?" if close else f"known here: {', '.join(fields)}"
                raise UserError(f"unknown setting {where}{key}; {hint}")
            _refuse_unknown_keys(value, fields[key], f"{where}{key}.")
