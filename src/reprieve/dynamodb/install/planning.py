"""Upgrade the storage, record settings, add link indexes when asked, and remove what reprieve has added."""

from __future__ import annotations

import itertools
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from reprieve.config import Config
from reprieve.core import wording
from reprieve.core.holds import refuse_held
from reprieve.core.names import first_few
from reprieve.core.requests import InstallRequest
from reprieve.dynamodb.client.expressions import Expression
from reprieve.dynamodb.client.table import TableClient
from reprieve.dynamodb.client.values import Item
from reprieve.dynamodb.install import scaling, upgrade
from reprieve.dynamodb.records import FORMAT, INTERNAL_PREFIX, Record, UnlinkRecord, digest
from reprieve.dynamodb.schema.catalog import Catalog
from reprieve.dynamodb.schema.indexes import indexes_of
from reprieve.dynamodb.schema.reading import Schema
from reprieve.dynamodb.storage import outbox
from reprieve.dynamodb.storage.context import VerbContext, read_catalog
from reprieve.dynamodb.storage.ledger import LEDGER
from reprieve.dynamodb.storage.trash_reader import read_contents
from reprieve.errors import Refused, Unsupported, UsageError
from reprieve.results import Installation, Step

INDEX_PREFIX = "reprieve_"
POLL_SECONDS = 2.0


def install(client: TableClient, config: Config, request: InstallRequest) -> Installation:
    """Bring the storage and the recorded settings up to date, and create an index for each link, if asked."""
    if request.suspend:
        return Installation((), dry_run=request.dry_run)
    sql_only = ("mark", "catch_deletes", "row_security", "drop_columns", "convert", "exclude", "views")
    if given := [name for name in sql_only if getattr(request, name)]:
        raise Unsupported(f"On DynamoDB items always move, and {given[0]} does not apply. Leave it out.")
    client.describe()
    recorded, outdated = read_catalog(client)
    catalog = recorded.updated(config, Schema(config), request.rename).with_erasure_log(config)
    context = VerbContext.of(client, config, catalog)
    schema = context.schema
    chosen = {schema.entity(name) for name in (*request.tables, *request.move)} or set(schema.entities.values())
    links = [link for link in schema.links if link.attributes and chosen & {link.child, link.parent}]
    partition_key = client.key_names[0]
    unindexed = dict.fromkeys(link.attributes[0] for link in links if not indexes_of(client, link))
    _check_renames(context, recorded, request.rename, outdated)
    steps: list[Step] = []
    recording = catalog != recorded and not (catalog.is_blank and not recorded.revision)
    if (outdated or recording) and not request.dry_run:
        client.check_region(schema.options.region)
    if outdated:
        steps.append(Step(f"Upgrade the ledger to storage format {FORMAT}. Earlier releases then refuse this table"))
        if not request.dry_run:
            upgrade.upgrade(context)
    if request.index:
        # A plan cannot read the trash until the ledger is upgraded. The real run does.
        types = _types(context, list(unindexed), not (outdated and request.dry_run)) if unindexed else {}
        auto_scaling = scaling.AutoScaling(client)
        # An earlier run may have stopped between making an index and scaling it.
        for name in _internal_indexes(client):
            steps += auto_scaling.copy_to(name, request.dry_run)
        for attribute, kind in types.items():
            name = _index_name(attribute)
            description = f"Create the index {name} on {attribute} and {partition_key}{auto_scaling.capacity_note}"
            steps.append(_update_table(client, description, _creation(client, attribute, kind), request.dry_run))
            # Building the index takes write capacity too, so it is scaled before it is ready.
            steps += auto_scaling.copy_to(name, request.dry_run)
    if recording:
        renames = [f"{old} is now {new}" for old, new in _renames(recorded, catalog).items()]
        steps.append(
            Step("; ".join(["Record each entity's settings (retention, scope, masked, personal, account)", *renames]))
        )
        if not request.dry_run:
            catalog.write(client)
    return _finished(client, steps, request.dry_run)


def _renames(before: Catalog, after: Catalog) -> dict[str, str]:
    old = {stored: before.entities[stored].name if stored in before.entities else stored for stored in after.entities}
    return {old[stored]: each.name for stored, each in after.entities.items() if old[stored] != each.name}


def _check_renames(context: VerbContext, recorded: Catalog, renamed: Mapping[str, str], outdated: bool) -> None:
    """Refuse an old name that no entity had, as the trash would then be filed under it from now on."""
    known = {name for stored, each in recorded.entities.items() for name in (stored, each.name)}
    if unknown := [old for old in renamed if old not in known]:
        for entry in upgrade.entries_in_format_1(context) if outdated else context.ledger.entries():
            stored = entry.renamed(context.schema.stored_names)
            known.update([stored.table], stored.took, stored.unlinked)
        for old in unknown:
            if old not in known:
                raise UsageError(f"Nothing is recorded of an entity {old!r}. Choose from: {first_few(sorted(known))}.")


def uninstall(context: VerbContext, dry_run: bool) -> Installation:
    """Remove the ledger and reprieve's indexes, once the trash is empty."""
    client = context.client
    entries = list(context.ledger.entries())
    refuse_held(map(context.ledger.as_deletion, (entry for entry in entries if entry.phase.closed)), "uninstall")
    if still_open := [entry.id for entry in entries if not entry.phase.closed]:
        raise Refused(
            f"{len(still_open):,} deletions still have items, such as {still_open[0]}. Restore or purge them first."
        )
    if outbox.any_waiting(context):
        raise Refused(wording.EVENTS_WAITING)
    scan = Expression().add("Filter", "begins_with({}, {})", client.key_names[0], {"S": INTERNAL_PREFIX})
    ours = [key for key, _ in client.read(scan.add("Projection", "{}, {}", *client.key_names))]
    if not dry_run:
        # A deletion made since the ledger was read has packs among these keys.
        if any(not entry.phase.closed for entry in context.ledger.entries()):
            raise Refused("Items were deleted just now. Stop what deletes them, empty the trash, and uninstall again.")
        # Listings go first, newest first, so that an interrupted run leaves none that leads nowhere.
        client.remove(sorted(ours, key=lambda key: (key[0] == LEDGER, key), reverse=True))
    steps = [Step(f"Remove the ledger's {len(ours):,} items")] if ours else []
    client.describe()
    for name in _internal_indexes(client):
        change = {"TableName": client.name, "GlobalSecondaryIndexUpdates": [{"Delete": {"IndexName": name}}]}
        steps.append(_update_table(client, f"Delete the index {name}", change, dry_run))
    return _finished(client, steps, dry_run)


def _internal_indexes(client: TableClient) -> list[str]:
    names = (index["IndexName"] for index in client.description.get("GlobalSecondaryIndexes", ()))
    return [name for name in names if name.startswith(INDEX_PREFIX)]


def _update_table(client: TableClient, description: str, change: dict[str, Any], dry_run: bool) -> Step:
    if not dry_run:
        _wait(client)
        client.call("update_table", **change)
    return Step(description, (scaling.command("dynamodb", "update_table", change),))


def _finished(client: TableClient, steps: list[Step], dry_run: bool) -> Installation:
    if not dry_run and any(step.statements for step in steps):
        _wait(client)
    return Installation(tuple(steps), "".join(f"{line}\n" for step in steps for line in step.statements), dry_run)


def _wait(client: TableClient) -> None:
    """DynamoDB builds or drops one index at a time."""
    while True:
        table = client.describe()
        states = {table["TableStatus"], *(index["IndexStatus"] for index in table.get("GlobalSecondaryIndexes", ()))}
        if states.isdisjoint({"CREATING", "UPDATING", "DELETING"}):
            return
        time.sleep(POLL_SECONDS)


def _index_name(attribute: str) -> str:
    return INDEX_PREFIX + (attribute if re.fullmatch(r"[\w.-]{1,200}", attribute, re.ASCII) else digest(attribute))


def _types(context: VerbContext, attributes: list[str], trash_too: bool) -> dict[str, str]:
    """Find the one type of each attribute. An index would leave out items of another, and refuse to write them."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    client, scan = context.client, Expression()
    scan.add("Projection", ", ".join(["{}"] * (2 + len(attributes))), *client.key_names, *attributes)
    live = ((f"the item {key[0]}, {key[1]}", item) for key, item in client.read(scan))
    for place, item in itertools.chain(live, _deleted(context) if trash_too else ()):
        for name in item.keys() & attributes:
            found[name].setdefault("an empty string" if item[name] == {"S": ""} else next(iter(item[name])), place)
    types = {}
    for name in attributes:
        types[name] = client.types.get(name, "N" if found[name].keys() == {"N"} else "S")
        for kind, place in found[name].items():
            if kind != types[name]:
                raise Refused(
                    f"Cannot index {name} as {types[name]}: it is {kind} in {place}, and DynamoDB "
                    "would refuse such writes. Store one type, and leave the attribute out where there is no parent."
                )
    return types


def _deleted(context: VerbContext) -> Iterator[tuple[str, Item]]:
    """Yield what a restore would have to write, and where it is."""
    for entry in context.ledger.entries():
        for each in read_contents(context, entry.id) if entry.phase.restorable else ():
            if isinstance(each, Record | UnlinkRecord):
                place = f"the item {each.key[0]}, {each.key[1]} as deletion {entry.id} would restore it"
                yield place, each.item() if isinstance(each, Record) else each.values


def _creation(client: TableClient, attribute: str, kind: str) -> dict[str, Any]:
    partition_key, table = client.key_names[0], client.description
    index: dict[str, Any] = {
        "IndexName": _index_name(attribute),
        "KeySchema": [
            {"AttributeName": attribute, "KeyType": "HASH"},
            {"AttributeName": partition_key, "KeyType": "RANGE"},
        ],
        "Projection": {"ProjectionType": "KEYS_ONLY"},
    }
    if client.is_provisioned:
        units = ("ReadCapacityUnits", "WriteCapacityUnits")
        index["ProvisionedThroughput"] = {name: table["ProvisionedThroughput"][name] for name in units}
    types = {attribute: kind, partition_key: "S"}
    return {
        "TableName": client.name,
        "AttributeDefinitions": [{"AttributeName": name, "AttributeType": each} for name, each in types.items()],
        "GlobalSecondaryIndexUpdates": [{"Create": index}],
    }
