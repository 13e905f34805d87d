"""An alert that closes without recovering says so at every kind of destination."""

import json
from contextlib import closing

import msgspec

from sentinel.config import load_settings
from sentinel.engine.commands import ModelAlert
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.ingest.mqtt.subscriber import Subscriber
from sentinel.notify.notifier import Notifier
from sentinel.runtime.pipeline import Pipeline
from tests.support.listening import receive, until_subscribed
from tests.support.programs import wait_for
from tests.support.receivers import Alertmanager, Hook

SUMMARY = "not recovered, but accepted as the new normal: too hot"
TITLE = "A taught model alerts on oven since 00:16 UTC, accepted as the new normal"


def test_the_last_summary_reaches_a_webhook_a_topic_and_those_behind_alertmanager(mosquitto, tmp_path):
    broker = BrokerSettings(broker=mosquitto.url, topics=("sentinel/alerts",))
    listener = Subscriber(broker, None, 1 << 20, None)
    until_subscribed(listener)
    with Hook() as hook, Hook() as behind:
        route = {"receiver": "hook", "group_wait": "0s", "group_interval": "1s"}
        config = {"route": route, "receivers": [{"name": "hook", "webhook_configs": [{"url": behind.url}]}]}
        with Alertmanager(tmp_path, json.dumps(config)) as manager, closing(Notifier()) as notifier:
            text = f'[[notify.mqtt]]\n[[notify.webhook]]\nurl = "{hook.url}"\n'
            (tmp_path / "s.toml").write_text(f'{text}[[notify.alertmanager]]\nurl = "{manager.url}"\n')
            settings = load_settings(tmp_path / "s.toml")
            pipeline = Pipeline(settings)
            notifier.configure(settings.notify, broker, settings.http.listen)
            notifier.attach(pipeline)
            pipeline.submit(ModelAlert(entity="oven", time=1000.0, summary="too hot", pages=True))
            wait_for(lambda: behind.accepted)
            with pipeline.reading() as engine:  # as the engine does it, with no event before the closing
                alerts = engine.alerts.open["model"]
                alerts["oven"] = msgspec.structs.replace(alerts["oven"], accepted=True, summary=SUMMARY)
            pipeline.submit(ModelAlert(entity="oven", time=2000.0, summary=""))
            wait_for(lambda: behind.accepted[-1]["status"] == "resolved" and len(hook.accepted) == 2)
            published = json.loads(receive(listener, 3)[-1])
    listener.close(acknowledge=True)
    for body in (hook.accepted[-1], published):
        assert (body["change"], body["title"], body["explanation"]) == ("resolved", TITLE, SUMMARY)
        assert body["alert"]["accepted"]
    [passed_on] = [one for one in behind.accepted[-1]["alerts"] if one["labels"]["severity"] == "critical"]
    assert passed_on["annotations"] == {"summary": TITLE, "description": SUMMARY, "accepted": "true"}
