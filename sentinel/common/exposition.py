"""Writes metrics in Prometheus's text format."""

from collections.abc import Iterable

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def family(name: str, text: str, labels: Iterable[str], values: Iterable[float]) -> str:
    """Leaves out a NaN. Written here because prometheus-client takes ten times as long for a sample."""
    name = f"sentinel_{name}"
    kind = "counter" if name.endswith("_total") else "gauge"
    lines = [f"{name}{label} {value}\n" for label, value in zip(labels, values, strict=True) if value == value]
    return f"# HELP {name} {text}\n# TYPE {name} {kind}\n{''.join(lines)}"


def single(name: str, text: str, value: float) -> str:
    return family(name, text, [""], [value])


def label_set(**labels: object) -> str:
    return "{" + ",".join(f'{name}="{escaped(str(value))}"' for name, value in labels.items()) + "}"


def escaped(text: str) -> str:
    return text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
