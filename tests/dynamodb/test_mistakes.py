"""Each mistake gets an error that names it."""

import subprocess
import sys

import pytest

import reprieve
from tests.dynamodb.support import AIKO, ENTITIES, LINKS, failure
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


@pytest.mark.parametrize(("column", "message"), [("resourceid", "have 'resourceId'"), ("sk", "key attribute")])
def test_a_link_that_could_never_find_a_child(new_planner, column, message):
    planner = new_planner(config={"entities": ENTITIES, "links": {f"assignment.{column}": TO_RESOURCE}})
    first = planner.fill(2)
    with pytest.raises(reprieve.ConfigError, match=message):
        planner.trash.delete("resource", AIKO)
    assert planner.everything() == first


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
