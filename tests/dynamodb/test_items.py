"""The helpers for the application's own reads and writes."""

import botocore.exceptions
import pytest

import reprieve
from reprieve.dynamodb import Items, ParentMissing
from tests.dynamodb.support import AIKO, APOLLO, ENTITIES, assignment, key_of, project, resource


def test_a_put_or_an_update_needs_live_parents_of_the_same_team(planner):
    first = planner.fill(1)
    with pytest.raises(ParentMissing, match="project team=t1,id=p9"):
        planner.items.put(assignment("new", project="p9"))
    with pytest.raises(ParentMissing, match="team=t2,id=r2"):
        planner.items.update(key_of(assignment("a0", team="t2")), {"resourceId": "r2"})
    with pytest.raises(reprieve.Refused, match="exists already"):
        planner.items.put(assignment("a0"), overwrite=False)
    assert planner.snapshot() == first
    planner.items.update(key_of(assignment("a0")), {"resourceId": "r2"}, remove=["hours"])
    assert planner.get(assignment("a0")).keys() == {"pk", "sk", "resourceId", "projectId", "reprieve_revision"}


def test_an_update_does_not_recreate_a_deleted_item(planner):
    planner.fill(0)
    planner.trash.delete("resource", AIKO)
    with pytest.raises(reprieve.NotFound):
        planner.items.update(key_of(resource("r1")), {"name": "Ghost"})
    assert planner.get(resource("r1")) is None


def test_an_entity_with_a_version_gets_no_extra_attribute(new_planner):
    planner = new_planner(entities={"resource": ENTITIES["resource"] | {"version": "v"}})
    planner.items.put(resource("r1", v=1))
    assert planner.get(resource("r1")) == resource("r1", v=1)


def test_an_update_of_half_a_reference_checks_the_whole(new_planner):
    planner = new_planner(
        entities={"tag": {"pk": "TEAM#{team}", "sk": "TAG#{id}"}},
        links={"tag.of": {"rule": "cascade", "type_column": "kind", "parents": {"R": "resource", "P": "project"}}},
    )
    tag = {"pk": "TEAM#t1", "sk": "TAG#1", "kind": "R", "of": "r1"}
    planner.add(resource("r1"), project("p1"), tag)
    with pytest.raises(ParentMissing, match="resource team=t1,id=p1"):
        planner.items.update(key_of(tag), {"of": "p1"})
    planner.items.update(key_of(tag), {"of": "p1", "kind": "P"})
    assert planner.trash.delete("project", APOLLO).counts == {"project": 1, "tag": 1}


def test_checks_go_into_the_applications_own_transaction(planner):
    planner.fill(0)
    item = assignment("new")
    actions = [{"Put": {"TableName": planner.table.name, "Item": item}}, *planner.items.parent_checks(item)]
    planner.table.meta.client.transact_write_items(TransactItems=actions)
    assert planner.trash.delete("resource", AIKO).counts["assignment"] == 1
    with pytest.raises(botocore.exceptions.ClientError, match="TransactionCanceled"):
        planner.table.meta.client.transact_write_items(TransactItems=actions)


def test_a_reader_sees_no_orphan_and_every_other_item(planner):
    planner.fill(0)
    mixed = [assignment("a"), assignment("b", "r9"), {"pk": "TEAM#t1", "sk": "MEMBER#m1"}, assignment("c", None)]
    assert planner.items.visible(iter(mixed)) == [mixed[0], *mixed[2:]]


def test_children_of_many_parents_are_counted_in_one_pass(either_planner):
    planner = either_planner
    planner.fill(3)
    parents = [resource("r1"), "team=t1,id=r2", *(("t1", f"idle{number}") for number in range(200))]
    counts = Items(planner.trash).child_counts("resource", parents)
    assert counts == [{"assignment.resourceId": 3}, {"assignment.resourceId": 1}, *[{}] * 200]
    assert len(planner.wire.sent("Query", "Scan", "BatchGetItem")) == 1


@pytest.mark.parametrize(
    "item", [{"pk": "TEAM#t1"}, {"pk": "OTHER", "sk": "X"}, resource("r1", rate=0.5), {"pk": {"S": "a"}, "sk": "b"}]
)
def test_an_item_that_cannot_be_written_is_a_usage_error(planner, item):
    with pytest.raises(reprieve.UsageError):
        planner.items.put(item)


def test_a_reader_that_caught_half_a_deletion_sees_none_of_it(planner):
    planner.fill(3)
    planner.trash.delete("resource", AIKO)
    assert planner.items.visible([resource("r1"), assignment("a1"), resource("r2")]) == [resource("r2")]
