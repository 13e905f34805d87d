"""The query about taught models and causes."""

from collections import Counter, defaultdict

import msgspec

from sentinel.queries.query import Limit, Query, QueryError, StateAccess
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


class Cause(msgspec.Struct):
    cause: str
    alerts: int


class ModelList(msgspec.Struct):
    models: list[Model]
    causes: list[Cause]


class ListModels(Query[StateAccess, ModelList]):
    model: str | None = None
    entity: str | None = None
    limit: Limit = 100

    def answer(self, state: StateAccess) -> ModelList:
        models = view_models(state, self.limit, self.model, self.entity)
        if self.model is not None and not models:
            raise QueryError(f"no model is named {self.model!r}")
        with state.taught() as taught:
            causes = Counter(example.cause for example in taught.causes.examples.values())
        return ModelList(models, [Cause(*each) for each in causes.most_common()])

    def merge(self, views: list[ModelList]) -> ModelList:
        by_name, causes, models = defaultdict[str, list[Model]](list), Counter[str](), []
        for view in views:
            causes.update({each.cause: each.alerts for each in view.causes})
            for model in view.models:
                by_name[model.model].append(model)
        for parts in by_name.values():
            entities = sorted((each for part in parts for each in part.entities), key=lambda each: not each.alerting)
            total = sum(part.total for part in parts)
            models.append(msgspec.structs.replace(parts[0], total=total, entities=entities[: self.limit]))
        return ModelList(models, [Cause(*each) for each in causes.most_common()])


def view_models(state: StateAccess, limit: int, name: str | None = None, entity: str | None = None) -> list[Model]:
    """Each with up to `limit` of its entities, the alerting ones first."""
    with state.taught() as taught:
        live = taught.models
        chosen = [(spec, live.entities(key)) for key, spec in live.specs.items() if name in (None, key)]
    found = []
    for spec, entities in chosen:
        block, info, views = spec.block, spec.info, list[ModelView]()
        entities = [other for other in entities if entity in (None, other)]
        for first in range(0, min(limit, len(entities)), _AT_A_TIME):
            with state.taught():
                views += live.views_of(block.name, entities[first : min(first + _AT_A_TIME, limit)])
        target = info.targets[0] if info.targets else None
        warm_up = 0 if spec.fitted else spec.warm_up
        found.append(Model(block.name, info.kind, block.entity, info.features, target, warm_up, len(entities), views))
    return found
