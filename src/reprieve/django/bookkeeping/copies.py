"""The logs, histories and indexes that keep copies of a row's values. An erase destroys those rows too."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from django.core.signals import setting_changed
from django.db.models.signals import class_prepared, post_delete

from reprieve.django.bookkeeping.mender import inherits
from reprieve.django.internals.orm import project_models, receivers_of
from reprieve.django.meta import concrete, foreign_keys, rule_of
from reprieve.graph import Rule

# By base class: the field with a row's key, and the one with its content type.
_BY_CONTENT_TYPE = {
    "auditlog.AbstractLogEntry": [("object_pk", "content_type")],
    "auditlog.LogEntry": [("object_pk", "content_type")],
    "django.LogEntry": [("object_id", "content_type")],
    "easyaudit.CRUDEvent": [("object_id", "content_type")],
    "reversion.Version": [("object_id", "content_type")],
    "wagtail.ModelLogEntry": [("object_id", "content_type")],
    "wagtail.ReferenceIndex": [("object_id", "base_content_type"), ("to_object_id", "to_content_type")],
    "wagtail.Revision": [("object_id", "base_content_type")],
    "watson.SearchEntry": [("object_id", "content_type")],
}
_CLEARED_OTHERWISE = ("django.LogEntry", "wagtail.ReferenceIndex", "watson.SearchEntry")


@dataclass(frozen=True)
class Copies:
    """The rows whose `key` field names a row: by its field `target`, or with `content_type` by its primary key."""

    key: Any
    target: Any = None
    content_type: Any = None

    @property
    def model(self) -> Any:
        return self.key.model

    @property
    def can_be_left(self) -> bool:
        """Whether something else clears those that an erase cannot take: an index's receiver, or `admin_log`."""
        return any(inherits(self.model, base) for base in _CLEARED_OTHERWISE)

    def has_values_of(self, model: Any) -> bool:
        """Tell whether these are copies of a model's own rows."""
        if original := getattr(self.model, "instance_type", None):
            return original is model and self.key.attname == model._meta.pk.attname
        return not inherits(self.model, "wagtail.ReferenceIndex")


def copies_of(model: Any) -> list[Copies]:
    if model._meta.auto_created or model._meta.is_composite_pk:
        return []
    return [each for each in _all_copies() if each.target is None or each.target.model is model]


def is_copy(model: Any) -> bool:
    """Tell whether a model's rows are copies of others."""
    return any(each.model is concrete(model) for each in _all_copies())


def cascading_history(model: Any) -> Iterator[Copies]:
    """Yield the history that django-simple-history has been told to delete with each row, so that it can go along."""
    owners = (getattr(each, "__self__", None) for each in receivers_of(post_delete, model))
    if any(getattr(owner, "cascade_delete_history", False) for owner in owners):
        own = (each for each in copies_of(model) if getattr(each.model, "instance_type", None) is model)
        yield from (each for each in own if each.key.attname == model._meta.pk.attname)


@cache
def _all_copies() -> list[Copies]:
    return list(dict.fromkeys(each for model in project_models() if not model._meta.proxy for each in _kept_by(model)))


for signal in (class_prepared, setting_changed):
    signal.connect(lambda **_: _all_copies.cache_clear(), weak=False)


def _kept_by(model: Any) -> Iterator[Copies]:
    field = model._meta.get_field
    for base, pairs in _BY_CONTENT_TYPE.items():
        if inherits(model, base):
            yield from (Copies(field(key), content_type=field(kind)) for key, kind in pairs)
    if inherits(model, "wagtail.PageLogEntry"):
        yield Copies(field("page"), field("page").target_field)
    by_attname = {each.attname: each for each in model._meta.local_concrete_fields}
    if by_attname.keys() & {"history_id", "m2m_history_id"} and (original := getattr(model, "instance_type", None)):
        # django-simple-history. A row's history goes with it, and so does that of what once cascaded from it.
        key, references = original._meta.pk, [each for each in foreign_keys(original) if rule_of(each) is Rule.CASCADE]
        for source, target in ((key, key), *((each, each.target_field) for each in references)):
            if source.attname in by_attname:
                yield Copies(by_attname[source.attname], target)
