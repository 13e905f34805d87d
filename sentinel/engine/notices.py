"""What the engine does when a sender says that series or entities have died, ended or been renamed."""

from sentinel.common.samples import Renamings, Shape
from sentinel.engine import endings, liveness
from sentinel.engine.alerts import renaming
from sentinel.engine.alerts.alert import Event
from sentinel.engine.engine import Engine
from sentinel.engine.registry import inheritance, naming


def note_death(engine: Engine, entity: str) -> None:
    """It is silent from the next tick until it reports again."""
    if (row := engine.registry.entity_rows.get(entity)) is not None:
        record = engine.registry.entities[row]
        if not liveness.is_dead(record):
            record["died_before_row"], record["died"] = record["rows"] + 1, engine.clock.listened


def rename(engine: Engine, renamings: Renamings) -> list[Event]:
    """Series that version 0.1 named go on under today's names, with what they have learned."""
    mutes = engine.alerts.excuses.muted_entities
    withdrawn = [Shape(each.entity, tuple(each.series)) for each in renamings.each if each.is_withdrawal]
    engine.remove(_known_slots(engine, withdrawn), renamings.now)
    for each in inheritance.joined(renamings.each):
        if leaving := inheritance.hand_over(engine.registry, each):
            if each.to and each.entity in mutes:
                mutes.setdefault(each.to, mutes[each.entity])
            if each.to != each.entity and each.to in engine.entity_names:
                renaming.copy_words(engine.alerts, each.entity, each.to, each.series)
            engine.layouts.drop(each.to)
            engine.remove(leaving, renamings.now)
    return engine.alerts.take_events()


def end(engine: Engine, shapes: list[Shape], time: float, has_left: bool, was_down: bool) -> list[Event]:
    """These series of one entity have ended on purpose. It may have left its sender's targets altogether."""
    registry, entity = engine.registry, shapes[0].entity
    if (row := registry.entity_rows.get(entity)) is not None:
        endings.end_series(registry, engine.alerts, row, _known_slots(engine, shapes))
        if has_left:
            endings.leave(registry, engine.alerts, row, time, was_down)
        engine.mark_paging(engine.entities_of(engine.alerts.events))
    return engine.alerts.take_events()


def note_failed_scrape(engine: Engine, entity: str) -> None:
    if (row := engine.registry.entity_rows.get(entity)) is not None:
        liveness.note_failed_scrape(engine.registry.entities, row, engine.clock.listened)


def drop(engine: Engine, shapes: list[Shape], now: float) -> list[Event]:
    """Forget these series, which others have replaced."""
    engine.remove(_known_slots(engine, shapes), now)
    return engine.alerts.take_events()


def _known_slots(engine: Engine, shapes: list[Shape]) -> list[int]:
    finder = naming.Naming(engine.registry, lambda: None)
    return sorted({slot for shape in shapes for slot in finder.known_slots(shape)})
