"""Taught models as the API and /metrics show them."""

from collections import Counter

import msgspec

from sentinel.serve.source import Source
from sentinel.supervised.live_models import ModelView

_AT_A_TIME = 100  # entities, for which ingest waits


class Model(msgspec.Struct):
    model: str
    kind: str
    match: str
    inputs: list[str]
    target: str | None
    warm_up_rows: int
    total: int
    entities: list[ModelView]


def models(source: Source, limit: int, name: str | None = None, entity: str | None = None) -> list[Model]:
    """Each with up to `limit` of its entities, the alerting ones first."""
    with source.taught() as taught:
        streams = taught.models
        chosen = [(plan, streams.entities(key)) for key, plan in streams.plans.items() if name in (None, key)]
    found = []
    for plan, entities in chosen:
        block, card, views = plan.block, plan.card, list[ModelView]()
        entities = [other for other in entities if entity in (None, other)]
        for first in range(0, min(limit, len(entities)), _AT_A_TIME):
            with source.taught():
                views += streams.views_of(block.name, entities[first : min(first + _AT_A_TIME, limit)])
        target = card.targets[0] if card.targets else None
        warm_up = 0 if plan.fitted else plan.warm_up
        found.append(Model(block.name, card.kind, block.entity, card.features, target, warm_up, len(entities), views))
    return found


def listing(source: Source, limit: int, name: str | None, entity: str | None) -> dict[str, list[dict[str, object]]]:
    with source.taught() as taught:
        causes = Counter(lesson.cause for lesson in taught.causes.lessons.values())
    return {
        "models": [
            msgspec.structs.asdict(model) | {"entities": list(map(_plain, model.entities))}
            for model in models(source, limit, name, entity)
        ],
        "causes": [{"cause": cause, "alerts": count} for cause, count in causes.most_common()],
    }


def _plain(view: ModelView) -> dict[str, object]:
    cells = [
        {"table": table, "row": row, "column": column, "value": value}
        for (table, row, column), value in view.coefficients.items()
    ]
    return {key: value for key, value in msgspec.structs.asdict(view).items() if key != "model"} | {
        "coefficients": cells
    }
