"""Gives a notifier something to send, and reads its figures."""

import re

from sentinel.engine.commands import ModelAlert


def report(pipeline, entity, summary="too hot", pages=True, at=1000.0):
    """Opens an alert whatever the detector's tuning, or closes it if there is no summary."""
    pipeline.submit(ModelAlert(entity=entity, time=at, summary=summary, pages=pages))


def metric(notifier, name):
    return float(re.search(rf"^sentinel_{name}{{.*}} (.*)$", "".join(notifier.families()), re.MULTILINE)[1])
