"""A privacy request from start to finish: export, erase, events, a backup's return, and the replay."""

import re

from tests.dynamodb.support import AIKO, assignment, resource, stored_text
from tests.dynamodb.test_events_and_replay import configured


def test_a_request_leaves_nothing_of_the_person_even_after_a_restore(new_planner, tmp_path):
    log = tmp_path / "erasures.jsonl"
    planner = configured(new_planner, erasure_log=str(log), tables={"assignment": {"events": ["path"]}})
    trash = planner.trash
    planner.fill(0)
    planner.add(resource("r1", name="zqx-name", email="zqx-mail@example.org", visits=1))
    planner.add(assignment("a1", path="zqx-live"), assignment("a2", path="zqx-deleted"))
    trash.delete("assignment", "team=t1,startDate=2027-01-04,id=a2", reason="zqx-reason")
    backup = planner.everything()
    others = {key: item for key, item in planner.snapshot().items() if "zqx" not in str(item)}
    planner.add(resource("r1", name="zqx-name", email="zqx-mail@example.org", visits=2), resource("r9", name="zqx-two"))

    found = set(re.findall(r"zqx-(\w+)", str(trash.export("resource", AIKO))))
    assert found == {"name", "mail", "live", "deleted", "reason"}

    def finish():
        events = trash.events()
        assert {event.values["path"] for event in events if event.kind == "destroyed"} == {"zqx-live", "zqx-deleted"}
        trash.acknowledge(events)
        assert "zqx" not in stored_text(planner) + log.read_text()
        assert {key: item for key, item in planner.snapshot().items() if "Newcomer" not in str(item)} == others

    trash.erase("resource", [AIKO, "team=t1,id=r9"], reason="asked by zqx-mail@example.org")
    finish()

    planner.reset(backup)
    planner.add(resource("r9", name="Newcomer"))
    replay = trash.replay()
    assert ([row.key["id"] for row in replay.erased], [each.row.label for each in replay.left]) == (
        ["r1"],
        ["Newcomer"],
    )
    finish()
    assert "Newcomer" in stored_text(planner)
