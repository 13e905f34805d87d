"""The query about taught models and causes."""

import difflib
from collections import Counter, defaultdict
from fnmatch import fnmatchcase
from itertools import chain, islice

import msgspec

from sentinel.common.quantities import unit_of
from sentinel.common.text import holding
from sentinel.queries.query import Limit, Pattern, Query, QueryError, StateAccess
from sentinel.supervised.model_view import ModelView

_AT_A_TIME = 100  # entities, for which ingest waits
_MOST_CANDIDATES = 2000  # names, among which a mistyped one is looked for


class Model(msgspec.Struct):
    model: str
    kind: str
    match: str
    inputs: list[str]
    target: str | None
    warm_up_rows: int
    total: int
    entities: list[ModelView]
    classifies: bool
    unit: str  # of the target's readings
    max_entities: int
    left_out: int = 0  # entities past that
    unknown: dict[str, str | None] = {}  # the series that none of these entities has sent, and the name most like each


class Cause(msgspec.Struct):
    cause: str
    alerts: int


class ModelList(msgspec.Struct):
    models: list[Model]
    causes: list[Cause]


class ListModels(Query[StateAccess, ModelList]):
    model: str | None = None
    entity: str | None = None
    search: Pattern = ""
    limit: Limit = 100

    def answer(self, state: StateAccess) -> ModelList:
        models = view_models(state, self.limit, self.model, self.entity, self.search)
        if self.model is not None and not models:
            raise QueryError(f"no model is named {self.model!r}")
        for model in models:
            _find_faults(state, model)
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
            model = msgspec.structs.replace(parts[0], entities=entities[: self.limit])
            model.total, model.left_out = sum(part.total for part in parts), sum(part.left_out for part in parts)
            model.unknown = {
                name: next(filter(None, (part.unknown[name] for part in parts)), None)
                for name in model.unknown
                if all(name in part.unknown for part in parts)
            }
            models.append(model)
        return ModelList(models, [Cause(*each) for each in causes.most_common()])


def view_models(
    state: StateAccess, limit: int, name: str | None = None, entity: str | None = None, search: str = ""
) -> list[Model]:
    """Each with up to `limit` of its entities, the alerting ones first."""
    with state.taught() as taught:
        live = taught.models
        chosen = [(spec, live.entities(key)) for key, spec in live.specs.items() if name in (None, key)]
    found = []
    for spec, entities in chosen:
        block, info, views = spec.block, spec.info, list[ModelView]()
        entities = [other for other in holding(entities, search) if entity in (None, other)]
        for first in range(0, min(limit, len(entities)), _AT_A_TIME):
            with state.taught():
                views += live.views_of(block.name, entities[first : min(first + _AT_A_TIME, limit)])
        target = info.targets[0] if info.targets else None
        warm_up = 0 if spec.fitted else spec.warm_up
        task = block.name, info.kind, block.entity, info.features, target, warm_up
        found.append(
            Model(*task, len(entities), views, info.classes is not None, unit_of(target or ""), block.max_entities)
        )
    return found


def _find_faults(state: StateAccess, model: Model) -> None:
    """Why it learns of fewer entities than its owner may think, or of none."""
    with state.taught() as taught:
        left_out, unheard = set(taught.models.left_out.get(model.model, ())), taught.models.unheard(model.model)
    with state.reading() as engine:
        model.left_out = len(left_out.intersection(engine.entity_names)) if left_out else 0
        names = list(engine.entity_names) if unheard else []
    matching = list(islice((name for name in names if fnmatchcase(name, model.match)), _AT_A_TIME))
    with state.reading() as engine:
        rows = engine.registry.entity_rows
        members = (engine.registry.members[rows[name]] for name in matching if name in rows)
        candidates = set(islice(chain.from_iterable(members), _MOST_CANDIDATES)) - {*model.inputs, model.target}
    model.unknown = {name: next(iter(difflib.get_close_matches(name, candidates, 1)), None) for name in unheard}
