"""`settings.REPRIEVE`: the keys that only Django has, and the rest, which is shaped like reprieve.toml."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, Literal

import msgspec
from django.conf import settings
from django.core.signals import setting_changed
from django.dispatch import receiver

from reprieve.config import Config, load_config
from reprieve.core import names
from reprieve.django.fields import deleted_at_of
from reprieve.errors import ConfigError
from reprieve.graph import Rule


class Undone(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    restore: str
    """The dotted name of a function."""


class Options(msgspec.Struct, frozen=True):
    models: list[str] = []
    """Labels of apps and of models whose deletes go to the trash, though they lack the base class."""
    exclude: list[str] = []
    """Labels of those whose own deletes never do."""
    receivers: dict[str, Literal["delete", "destroy"] | Undone] = {}
    """When each receiver of `pre_delete` or `post_delete`, or each override of `delete()`, runs."""

    def chooses(self, model: Any) -> bool:
        """A whole app means its own tables, and not those that Django keeps for many-to-many fields."""
        options = model._meta
        in_app = options.managed and not options.proxy and not options.auto_created
        return _is_named(model, self.models, by_app=in_app)

    def excludes(self, model: Any) -> bool:
        """A multi-table child is excluded along with its parent, since they are deleted together."""
        lineage = (model, *model._meta.all_parents)
        return not deleted_at_of(model) and any(_is_named(each, self.exclude, not each._meta.proxy) for each in lineage)

    def require_known_labels(self, models: Iterable[Any]) -> None:
        by_label = {model._meta.label: model for model in models}
        known = [*by_label, *{model._meta.app_label for model in by_label.values()}]
        for label in self.models:
            names.resolve(label, known, "app or model", ConfigError)
        for label in self.exclude:
            model = by_label.get(names.resolve(label, known, "app or model", ConfigError))
            if model and deleted_at_of(model):
                raise ConfigError(f"{label} inherits SoftDeleteModel, so it cannot be excluded. Remove one of the two.")


@cache
def project_options() -> Options:
    try:
        return msgspec.convert(_settings(), Options)
    except msgspec.ValidationError as error:
        raise ConfigError(f"The configuration is not valid: {error}") from error


def project_config() -> Config:
    """Read the other keys, or the file that `config` names. No reprieve.toml is looked for in the directory."""
    stated = {key: value for key, value in _settings().items() if key not in Options.__struct_fields__}
    for key in stated:
        names.resolve(key, [*Config.__struct_fields__, *Options.__struct_fields__, "config"], "setting", ConfigError)
    path = stated.pop("config", None)
    if path and stated:
        raise ConfigError(f"It has both a config file and {next(iter(stated))!r}. Move that setting into the file.")
    config = load_config(path or stated)
    return msgspec.structs.replace(config, links=config.links or {})


@cache
def stated_rules() -> dict[tuple[str, str], Rule]:
    """Return the rules that the settings give to foreign keys, by table and column in lower case."""
    try:
        links = [link for link in project_config().declared_links() if not link.keeps_rule]
    except ConfigError:  # Queries have to go on working. The system check and every verb report it.
        return {}
    return {(link.child.casefold(), ",".join(link.columns).casefold()): link.rule for link in links}


@receiver(setting_changed)
def _follow_settings(**_: Any) -> None:
    stated_rules.cache_clear()
    project_options.cache_clear()


def _settings() -> dict[str, Any]:
    source = getattr(settings, "REPRIEVE", {})
    return {str(key).lower(): source[key] for key in source} if isinstance(source, Mapping) else {"config": source}


def _is_named(model: Any, labels: Iterable[str], by_app: bool) -> bool:
    own = {model._meta.label_lower, *([model._meta.app_label.lower()] if by_app else [])}
    return any(label.lower() in own for label in labels)
