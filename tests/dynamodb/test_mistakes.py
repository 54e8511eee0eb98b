"""Each mistake gets an error that names it."""

import subprocess
import sys

import pytest

import reprieve
from tests.dynamodb.support import AIKO, ENTITIES, INDEXES, LINKS, assignment, failure, resource
from tests.support.servers import free_port

CONFIG = {"entities": ENTITIES, "links": LINKS}
TO_RESOURCE = {"parent": "resource", "rule": "cascade"}


def entity(pk, sk, **more):
    return {"entities": ENTITIES | {"x": {"pk": pk, "sk": sk, **more}}}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"entities": {}}, "describes no entities"),
        ({"entities": {"x": {"pk": "A"}}}, "sk"),
        (entity("A", "B", colour="red"), "colour"),
        (entity("A#{a", "B"), "not valid"),
        (entity("A#{a}{b}", "B"), "text between"),
        (entity("A#{}", "B"), "plain names"),
        (entity("TEAM#{tenant}", "RES#{code}"), "same keys"),
        ({"links": {"assignment.resourceId": "cascade"}}, "names no parent"),
        ({"links": {"assignment.resourceId": TO_RESOURCE | {"owns": True}}}, "has owns, which DynamoDB"),
        ({"links": {"assignment.resourceId": TO_RESOURCE | {"rule": "keep"}}}, "rule keep, which DynamoDB"),
        ({"links": {"asignment.resourceId": TO_RESOURCE}}, "Did you mean 'assignment'"),
        ({"links": {"assignment.a,b,c": TO_RESOURCE}}, "parent_columns"),
        ({"links": {"assignment.r": TO_RESOURCE | {"parent_columns": ["email"]}}}, "key field"),
        ({"links": {"resource.team": {"parent": "team", "rule": "unlink"}}}, "cannot unlink"),
        (entity("X#{id}", "X") | {"links": {"x.resourceId": TO_RESOURCE}}, "which team"),
        ({"links": {"assignment.after": {"parent": "assignment", "rule": "cascade"}}}, "which startDate"),
        ({"tables": {"resorce": {"retention": "400d"}}}, "Did you mean 'resource'"),
        ({"tables": {"resource": {"way": "mark"}}}, "always move"),
        ({"dynamodb": {"formats": {"assignment.resourceId": "R#{code}"}}}, "does not suit"),
        ({"dynamodb": {"lag": "1s"}}, "lag"),
        ({"dynamodb": {"index_lag": "soon"}}, "length of time"),
        ({"dynamodb": {"indexes": {"assignment.resource": "x"}}}, "Did you mean"),
    ],
)
def test_a_wrong_configuration(ministack, change, message):
    with pytest.raises(reprieve.UsageError, match=message):
        reprieve.Trash("dynamodb://planner", config=CONFIG | change)


@pytest.mark.parametrize("key", ["r1", "team=t1,id=", "team=t1,id=RES#r1", ("t1", "x" * 2000), ("t1", "\udcff")])
def test_a_wrong_key(planner, key):
    with pytest.raises(reprieve.InvalidKey):
        planner.trash.delete("resource", key)


@pytest.mark.parametrize("url", ["dynamodb://", "dynamodb://key:secret@host/table", "dynamodb://table?region=x"])
def test_a_wrong_url(ministack, url):
    with pytest.raises(reprieve.ConfigError, match="dynamodb://TABLE") as error:
        reprieve.Trash(url, config=CONFIG)
    assert "secret" not in str(error.value)


def test_a_missing_table_region_or_server(ministack, monkeypatch):
    def attempt():
        with reprieve.Trash(" DynamoDB://absent ", config=CONFIG) as trash:
            trash.deletions()

    with pytest.raises(reprieve.ConfigError, match="no table 'absent'"):
        attempt()
    monkeypatch.setenv("AWS_ENDPOINT_URL_DYNAMODB", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    with pytest.raises(reprieve.Unreachable):
        attempt()
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    with pytest.raises(reprieve.ConfigError, match="AWS_DEFAULT_REGION"):
        attempt()


@pytest.mark.parametrize(
    ("column", "message"),
    [("resourceid", "have 'resourceId'"), ("resource_id", "have 'resourceId'"), ("sk", "key attribute")],
)
def test_a_link_that_could_never_find_a_child(new_planner, column, message):
    planner = new_planner(config={"entities": ENTITIES, "links": {f"assignment.{column}": TO_RESOURCE}})
    first = planner.fill(2)
    with pytest.raises(reprieve.ConfigError, match=message):
        planner.trash.delete("resource", AIKO)
    assert planner.everything() == first


def test_two_spellings_that_are_both_linked_are_no_mistake(new_planner):
    planner = new_planner(links={"assignment.resource_id": TO_RESOURCE})
    planner.fill(2)
    assert planner.trash.delete("resource", AIKO).counts["assignment"] == 2


@pytest.mark.parametrize(
    ("value", "indexes", "message"),
    [("RES#r1", None, '"RES#{id}" under'), ("RES#r1", INDEXES, '"RES#{id}" under'), (["r1"], None, "is a list")],
)
def test_a_link_attribute_that_holds_more_than_an_id(new_planner, value, indexes, message):
    planner = new_planner(indexes=indexes)
    planner.add(resource("r1"), assignment("a1", value))
    with pytest.raises(reprieve.ConfigError, match=message):
        planner.trash.delete("resource", AIKO)
    assert planner.wire.writes() == []


@pytest.mark.parametrize("verb", ["delete", "erase"])
def test_a_child_whose_id_holds_the_separator_is_not_orphaned(either_planner, verb):
    planner = either_planner
    planner.add(assignment("jira#7"))
    planner.fill(2)
    with pytest.raises(reprieve.ConfigError, match="jira#7 would be orphaned"):
        getattr(planner.trash, verb)("resource", AIKO)
    assert planner.wire.writes() == []
    assert planner.trash.preview("resource", "team=t1,id=r2").counts["assignment"] == 1
    lenient = reprieve.Trash(planner.table, config=CONFIG | {"dynamodb": {"separator": "", "index_lag": "0s"}})
    assert getattr(lenient, verb)("resource", AIKO).counts["assignment"] == 3


@pytest.mark.parametrize("sk", ["ASN#{id}", "ASN#{year}#{month}#{id}"])
def test_a_template_with_the_wrong_fields(new_planner, sk):
    planner = new_planner(entities={"assignment": {"pk": "TEAM#{team}", "sk": sk}})
    planner.fill(2)
    with pytest.raises(reprieve.ConfigError, match="does not fit assignment"):
        planner.trash.delete("resource", AIKO)


def test_a_misfit_under_a_link_in_the_key(new_planner):
    planner = new_planner(links={"resource.team": {"parent": "team", "rule": "cascade"}})
    planner.add({"pk": "TEAM#t1", "sk": "META"}, resource("sso#9"))
    with pytest.raises(reprieve.ConfigError, match="sso#9 would be orphaned"):
        planner.trash.delete("team", "t1")


def test_doctor_notices_a_wrong_prefix(new_planner):
    planner = new_planner(entities={"assignment": {"pk": "TEAM#{team}", "sk": "ASG#{startDate}#{id}"}})
    planner.fill(1)
    assert "No item fits TEAM#{team}, ASG#" in planner.trash.doctor()[0].problem


def test_no_index_is_made_that_would_refuse_a_deleted_item(planner):
    planner.add(assignment("a9", projectId=None))
    first = planner.fill(1)
    planner.trash.delete("resource", AIKO)
    with pytest.raises(reprieve.Refused, match="a9 as deletion 1 would restore it"):
        planner.trash.install(index=True)
    planner.trash.restore(1)
    assert planner.snapshot() == first


def test_a_cancelled_transaction_gives_its_reason(planner):
    planner.fill(1)
    reply = failure("TransactionCanceledException", "None", "ValidationError")
    reply["CancellationReasons"][1]["Message"] = "Type mismatch for Index Key"
    planner.wire.before_write(lambda: reply)
    with pytest.raises(reprieve.DatabaseError, match="Type mismatch for Index Key"):
        planner.trash.delete("resource", AIKO)


def test_doctor_notices_a_misspelt_link(new_planner):
    planner = new_planner(config={"entities": ENTITIES, "links": {"assignment.resource_id": TO_RESOURCE}})
    planner.fill(2)
    assert "some have 'resourceId'" in planner.trash.doctor()[0].problem


def test_a_missing_permission(planner):
    planner.wire.before.append(lambda *_: failure("AccessDeniedException"))
    with pytest.raises(reprieve.PermissionDenied, match="IAM"):
        planner.trash.delete("resource", AIKO)


@pytest.mark.parametrize("options", [{"keys": ("pk",)}, {"types": {"sk": "N"}}])
def test_a_table_with_no_room_for_the_trash(new_planner, options):
    with pytest.raises(reprieve.Unsupported, match="both strings"):
        new_planner(**options).trash.install()


def test_an_iterator_in_a_condition_is_refused_rather_than_matching_nothing(planner):
    planner.fill(2)
    with pytest.raises(reprieve.UsageError, match="as a list"):
        planner.trash.delete("assignment", where={"team": "t1", "id": iter(["a0"])})
    assert planner.trash.delete("assignment", where={"team": "t1", "id": {"a0": 1, "a1": 2}.keys()}).roots == 2


def test_what_only_sql_can_do(planner):
    trash = planner.trash
    for call in (
        lambda: trash.delete("resource", where="1=1"),
        lambda: trash.using(None),
        lambda: trash.install(mark="x"),
    ):
        with pytest.raises(reprieve.Unsupported):
            call()


def test_the_back_end_does_not_import_sqlalchemy():
    subprocess.run(
        [sys.executable, "-c", "import sys, reprieve.dynamodb; assert 'sqlalchemy' not in sys.modules"], check=True
    )
