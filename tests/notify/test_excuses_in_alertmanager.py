"""What a real Alertmanager holds as mutes come and go."""

from contextlib import closing

from sentinel.config import Settings, load_settings
from sentinel.engine.commands import ModelAlert, Mute, Tick
from sentinel.notify import delivery_worker
from sentinel.notify.notifier import Notifier
from sentinel.runtime.pipeline import Pipeline
from tests.support.programs import wait_for
from tests.support.receivers import Alertmanager
from tests.support.world import NOW

WEB, DB = [f"web{n}" for n in range(30)], [f"db{n}" for n in range(30)]


def test_a_muted_incident_hides_its_own_members_for_the_hour_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setattr(delivery_worker, "_POLL", 0.01)
    pipeline = Pipeline(Settings())

    def fail(hosts, time):
        for pages in (False, True):
            for host in hosts:
                pipeline.submit(ModelAlert(host, time, "too hot", pages=pages))

    def recover(hosts, time):
        for host in hosts:
            pipeline.submit(ModelAlert(host, time))

    def expect(critical, warning=()):
        def holds():
            firing = manager.firing()
            paging = [entity for entity, severity in firing if severity == "critical"]
            return paging == critical and all((entity, "warning") in firing for entity in warning)

        wait_for(holds)

    with Alertmanager(tmp_path) as manager, closing(Notifier()) as notifier:
        (tmp_path / "sentinel.toml").write_text(f'[[notify.alertmanager]]\nurl = "{manager.url}"')
        settings = load_settings(tmp_path / "sentinel.toml")
        notifier.configure(settings.notify, settings.mqtt, settings.http.listen)
        notifier.attach(pipeline)
        fail(WEB, NOW)
        expect(["(fleet)"])
        for until, critical in ((NOW + 3600, []), (NOW, ["(fleet)"]), (NOW + 3600, [])):
            pipeline.submit(Mute("(fleet)", until, NOW))
            expect(critical)
        recover(WEB[2:], NOW + 60)
        expect([], warning=WEB[:2])
        fail(DB, NOW + 120)
        expect(["(fleet)"])
        recover(DB, NOW + 180)
        expect([], warning=WEB[:2])
        pipeline.submit(Tick(NOW + 3600, 1))
        expect(WEB[:2])
