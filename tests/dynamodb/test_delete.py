import random

import pytest

import reprieve
from tests.dynamodb.support import AIKO, APOLLO, INDEXES, assignment, project, resource


def test_a_delete_takes_the_children_and_nothing_else(either_planner):
    planner = either_planner
    first = planner.fill(14)
    plan = planner.trash.preview("Resource", AIKO)
    assert (plan.counts, plan.subject, planner.wire.writes()) == ({"resource": 1, "assignment": 14}, '"Aiko"', [])
    deletion = planner.trash.delete("resource", AIKO, by="admin", reason="left", expect=plan)
    assert (deletion.id, deletion.counts, deletion.scope, deletion.key) == (1, plan.counts, "t1", AIKO)
    assert planner.trash.deletion(1) == deletion
    gone = {("TEAM#t1", "RES#r1"), *(("TEAM#t1", f"ASN#2027-01-04#a{number}") for number in range(14))}
    assert planner.snapshot() == {key: item for key, item in first.items() if key not in gone}
    assert planner.trash.restore(1).counts == plan.counts
    assert planner.snapshot() == first


def test_95_children_are_one_transaction_and_no_other_write(either_planner):
    either_planner.fill(95)
    assert either_planner.trash.delete("resource", AIKO, strict=True).counts["assignment"] == 95
    assert [len(request["TransactItems"]) for request in either_planner.wire.writes()] == [100]


def test_95_children_in_partitions_of_their_own_are_one_transaction(new_planner):
    planner = new_planner(
        entities={"badge": {"pk": "BADGE#{id}", "sk": "BADGE"}, "scan": {"pk": "SCAN#{id}", "sk": "SCAN"}},
        links={
            "badge.team,resourceId": {"parent": "resource", "rule": "cascade"},
            "scan.badgeId": {"parent": "badge", "rule": "cascade"},
        },
    )
    planner.add(*({"pk": f"BADGE#{n}", "sk": "BADGE", "team": "t1", "resourceId": "r1"} for n in range(50)))
    planner.add(*({"pk": f"SCAN#{n}", "sk": "SCAN", "badgeId": n} for n in range(45)))
    planner.add({"pk": "BADGE#theirs", "sk": "BADGE", "team": "t2", "resourceId": "r1"})
    first = planner.fill(0)
    assert planner.trash.delete("resource", AIKO).counts == {"resource": 1, "badge": 50, "scan": 45}
    assert len(planner.wire.writes()) == 1
    planner.trash.restore(1)
    assert planner.snapshot() == first


def test_a_large_cascade_drains_in_full_batches(either_planner):
    first = either_planner.fill(300)
    assert either_planner.trash.delete("resource", AIKO).counts == {"resource": 1, "assignment": 300}
    assert len(either_planner.wire.writes()) == 6
    assert len(either_planner.snapshot()) == len(first) - 301
    assert either_planner.trash.restore(1).counts == {"resource": 1, "assignment": 300}
    assert either_planner.snapshot() == first


def test_strict_refuses_before_writing(planner):
    planner.fill(120)
    with pytest.raises(reprieve.Unsupported, match="121 items"):
        planner.trash.delete("resource", AIKO, strict=True)
    assert planner.wire.writes() == []


@pytest.mark.parametrize("where", [{"pk": "TEAM#t2"}, {"team": "t2", "hours": 8.0}])
def test_a_condition_may_name_the_key_attributes_and_spell_numbers_freely(planner, where):
    planner.fill(2)
    assert planner.trash.preview("assignment", where=where).counts == {"assignment": 1}


def test_roots_that_cannot_go_together_are_refused_before_writing(planner):
    planner.fill(120)
    with pytest.raises(reprieve.Unsupported, match="Name fewer"):
        planner.trash.delete("assignment", where={"team": "t1", "resourceId": "r1"})
    assert planner.wire.writes() == []


def test_every_type_of_value_comes_back(planner):
    deep = {"S": "bottom"}
    for _ in range(31):
        deep = {"L": [deep]}
    values = {
        "text": {"S": "日本語 \0 \U0001f600"},
        "empty": {"S": ""},
        "huge": {"N": "1" + "0" * 100},
        "exact": {"N": "-0.12345678901234567890123456789012345678"},
        "bytes": {"B": bytes(range(256))},
        "no bytes": {"B": b""},
        "false": {"BOOL": False},
        "null": {"NULL": True},
        "texts": {"SS": ["a", ""]},
        "numbers": {"NS": ["1", "2.5"]},
        "blobs": {"BS": [b"\0", b"\xff"]},
        "a.b[0] #c :d {}": {"M": {"S": {"L": []}, "M": {"M": {}}}},
        "deep": deep,
        "pk": {"S": "TEAM#t1"},
        "sk": {"S": "RES#r1"},
    }
    planner.server.client.put_item(TableName=planner.table.name, Item=values)
    first = planner.snapshot()
    planner.trash.delete("resource", AIKO)
    shown = planner.trash.rows(1, "resource")[0].values
    assert (shown["huge"], shown["blobs"], shown["null"], shown["id"]) == (10**100, [b"\0", b"\xff"], None, "r1")
    planner.trash.restore(1)
    assert planner.snapshot() == first


def test_items_of_400_kb_come_back(planner):
    noise = random.Random(0)
    overhead = sum(len(name) + len(value) for name, value in assignment("a00", hours="", scan="").items())
    planner.add(*(assignment(f"a{n:02}", hours="", scan=noise.randbytes(409_600 - overhead)) for n in range(11)))
    first = planner.fill(0)
    assert planner.trash.delete("resource", AIKO).counts["assignment"] == 11
    planner.trash.restore(1)
    assert planner.snapshot() == first


def test_an_item_with_more_attributes_than_a_condition_holds_comes_back(planner):
    first = planner.fill(2, **{f"day{number}": number for number in range(1000)})
    planner.trash.delete("resource", AIKO)
    planner.trash.restore(1)
    assert planner.snapshot() == first


def test_index_keys_and_ttl_attributes_are_inert_in_the_trash(new_planner):
    planner = new_planner(indexes=INDEXES | {"byDay": ("day",)})
    first = planner.fill(3, day="monday", expiresAt=1)
    planner.trash.delete("resource", AIKO)
    ours = [item for key, item in planner.everything().items() if key not in first]
    assert {name for item in ours for name in item} == {"pk", "sk", "reprieve_data", "reprieve_revision"}
    assert not any("N" in value for item in ours for value in item.values())
    assert planner.table.scan(IndexName="byDay")["Items"] == []


def test_key_attribute_names_come_from_the_table(new_planner):
    planner = new_planner(keys=("PK", "Sort Key"))
    item = {"PK": "TEAM#t1", "Sort Key": "ASN#d#a1", "resourceId": "r1", "pk": "just an attribute"}
    planner.add({"PK": "TEAM#t1", "Sort Key": "RES#r1"}, item)
    assert planner.trash.delete("resource", AIKO).counts == {"resource": 1, "assignment": 1}
    planner.trash.restore(1)
    assert item in planner.table.scan()["Items"]


@pytest.mark.parametrize("keys", [("resourceId", "pk"), ("resourceId",), ("pk", "resourceId"), ("resourceId", "sk")])
def test_an_index_is_read_instead_of_the_team_and_never_crosses_tenants(new_planner, keys):
    planner = new_planner(indexes={"mine": keys})
    planner.fill(3)
    assert planner.trash.delete("resource", AIKO).counts == {"resource": 1, "assignment": 3}
    ours = [query for query in planner.wire.sent("Query") if "reprieve#" not in str(query)]
    assert ours and all(query.get("IndexName") == "mine" for query in ours)
    assert "t2" not in str(planner.wire.sent("BatchGetItem"))
    assert planner.get(assignment("a0", team="t2"))


def test_an_index_that_can_miss_items_is_used_only_when_config_vouches_for_it(new_planner):
    sparse = {"byDay": ("resourceId", "day")}
    careful = new_planner(indexes=sparse)
    careful.fill(3)
    assert careful.trash.preview("resource", AIKO).counts["assignment"] == 3
    told = new_planner(indexes=sparse, settings={"indexes": {"assignment.resourceId": "byDay"}})
    told.fill(3, day="monday")
    assert told.trash.preview("resource", AIKO).counts["assignment"] == 3
    assert [query["IndexName"] for query in told.wire.sent("Query")] == ["byDay"]


def test_empty_pages_are_not_the_last(planner):
    planner.add(*(assignment(f"0{number}", "r2", filler="x" * 390_000) for number in range(4)))
    planner.fill(2)
    pages = []
    planner.wire.after.append(lambda operation, _, reply: operation == "Query" and pages.append(reply["Count"]))
    assert planner.trash.preview("resource", AIKO).counts["assignment"] == 2
    assert pages[0] == 0


@pytest.mark.parametrize("indexed", [False, True])
def test_a_link_attribute_may_be_a_number(new_planner, indexed):
    planner = new_planner(indexes={"mine": ("resourceId", "pk")} if indexed else None, types={"resourceId": "N"})
    planner.add(resource(7), resource("x"), assignment("a1", 7), assignment("a2", 70))
    assert planner.trash.delete("resource", [("t1", 7), ("t1", "x")]).counts == {"resource": 2, "assignment": 1}


def test_any_depth_through_a_parent_whose_key_the_child_knows_only_in_part(new_planner):
    planner = new_planner(
        entities={"comment": {"pk": "TEAM#{team}", "sk": "CMT#{id}"}},
        links={
            "resource.team": {"parent": "team", "rule": "cascade"},
            "comment.assignmentId": {"parent": "assignment", "rule": "cascade"},
            "comment.replyTo": {"parent": "comment", "rule": "cascade"},
        },
    )
    planner.add({"pk": "TEAM#t1", "sk": "META"}, {"pk": "TEAM#t1", "sk": "CMT#0", "assignmentId": "a1"})
    planner.add(*({"pk": "TEAM#t1", "sk": f"CMT#{n + 1}", "replyTo": str(n)} for n in range(150)))
    first = planner.fill(2)
    assert planner.trash.delete("team", "t1").counts == {"team": 1, "resource": 2, "assignment": 3, "comment": 151}
    assert len(planner.wire.sent("Query")) < 20
    planner.trash.restore(1)
    assert planner.snapshot() == first


def test_longer_keys_with_the_same_prefix_are_left_and_reported(planner):
    note = assignment("a0#NOTE#n1")
    planner.add(note)
    planner.fill(1)
    assert planner.trash.delete("resource", AIKO).counts["assignment"] == 1
    assert planner.get(note)
    assert "unrecognised keys" in [finding.check for finding in planner.trash.doctor()]


def test_restrict_blocks_and_names_the_items(new_planner):
    planner = new_planner(links={"assignment.projectId": {"parent": "project", "rule": "restrict"}})
    planner.fill(9)
    with pytest.raises(reprieve.Blocked, match=r"10 rows refer to project through assignment\.projectId"):
        planner.trash.delete("project", APOLLO)
    assert planner.wire.writes() == []


def test_unlink_removes_the_attribute_and_restore_spares_a_new_value(new_planner):
    planner = new_planner(indexes=INDEXES, links={"assignment.projectId": {"parent": "project", "rule": "unlink"}})
    planner.fill(2)
    assert planner.trash.delete("project", APOLLO).unlinked == {"assignment": 3}
    assert planner.get(assignment("a0")) == assignment("a0", project=None)
    planner.add(project("p2"), assignment("a1", project="p2"))
    assert planner.trash.restore(1).relinked == {"assignment": 2}
    assert [planner.get(assignment(id))["projectId"] for id in ("a0", "a1")] == ["p1", "p2"]


def test_deleting_again_changes_nothing_and_a_missing_key_is_an_error(planner):
    planner.fill(1)
    planner.trash.delete("resource", AIKO)
    again = planner.trash.delete("assignment", "team=t1,startDate=2027-01-04,id=a0")
    assert (again.id, again.already_deleted) == (None, 1)
    with pytest.raises(reprieve.NotFound, match="RES#r9"):
        planner.trash.delete("resource", ["team=t1,id=r2", "team=t1,id=r9"])
    assert len(planner.wire.writes()) == 1


def test_a_changed_plan_or_a_veto_stops_the_delete(planner):
    planner.fill(1)
    plan = planner.trash.preview("resource", AIKO)
    planner.add(assignment("new"))
    with pytest.raises(reprieve.PlanChanged):
        planner.trash.delete("resource", AIKO, expect=plan)

    @planner.trash.before_delete
    def veto(plan):
        raise reprieve.Vetoed(plan.subject)

    with pytest.raises(reprieve.Vetoed, match="Aiko"):
        planner.trash.delete("resource", AIKO)
    assert planner.wire.writes() == []


@pytest.mark.parametrize("indexed", [False, True])
def test_a_link_attribute_may_hold_a_composed_key(new_planner, indexed):
    planner = new_planner(
        indexes={"GSI1": ("GSI1PK", "GSI1SK")} if indexed else None,
        entities={"leave": {"pk": "TEAM#{team}", "sk": "LEAVE#{id}"}},
        links={"leave.GSI1PK": {"parent": "resource", "rule": "cascade"}},
        settings={
            "formats": {"leave.GSI1PK": "{team}#RES#{id}"},
            "indexes": {"leave.GSI1PK": "GSI1"} if indexed else {},
        },
    )
    for number, (team, owner) in enumerate([("t1", "t1#RES#r1"), ("t1", "t1#RES#r2"), ("t2", "t1#RES#r1")]):
        planner.add({"pk": f"TEAM#{team}", "sk": f"LEAVE#{number}", "GSI1PK": owner, "GSI1SK": "x"})
    first = planner.fill(0)
    assert planner.trash.delete("resource", AIKO).counts == {"resource": 1, "leave": 1}
    assert planner.faults() == []
    planner.trash.restore(1)
    assert planner.snapshot() == first


def test_children_nested_under_their_parents_key_are_read_by_prefix(new_planner):
    planner = new_planner(
        entities={
            "task": {"pk": "TEAM#{team}", "sk": "PRJ#{project}#TASK#{id}"},
            "step": {"pk": "TEAM#{team}", "sk": "PRJ#{project}#TASK#{task}#STEP#{id}"},
        },
        links={
            "task.project": {"parent": "project", "rule": "cascade"},
            "step.task": {"parent": "task", "rule": "cascade"},
        },
    )
    planner.add(
        *(
            {"pk": "TEAM#t1", "sk": f"PRJ#{id}{rest}"}
            for id in ("p1", "p10")
            for rest in ("", "#TASK#1", "#TASK#1#STEP#1")
        )
    )
    assert planner.trash.delete("project", APOLLO).counts == {"project": 1, "task": 1, "step": 1}
    assert len(planner.snapshot()) == 3
