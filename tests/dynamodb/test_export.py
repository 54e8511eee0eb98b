import io
import json
import zipfile
from decimal import Decimal

import pytest

from reprieve import AmbiguousKey, NotFound, Refused
from tests.dynamodb.support import AIKO, assignment, project, resource, stored_text

NOTES = {
    "entities": {"note": {"pk": "TEAM#{team}", "sk": "NOTE#{id}"}},
    "links": {
        "note.projectId": {"parent": "project", "rule": "restrict"},
        "project.leadId": {"parent": "resource", "rule": "cascade"},
        "resource.bossId": {"parent": "resource", "rule": "cascade"},
    },
}


def test_an_export_has_the_persons_items_live_or_deleted_and_nobody_elses(new_planner):
    planner = new_planner(**NOTES)
    trash = planner.trash
    planner.add(resource("r1", password="hunter2", rate=Decimal("1.5"), photo=b"\xff", tags={"b", "a"}))
    planner.add(resource("r2", bossId="r1"), project("p1", leadId="r1"))
    planner.add(assignment("a1"), assignment("a2", note="=1+1"), assignment("brunos", "r2"))
    planner.add({"pk": "TEAM#t1", "sk": "NOTE#n1", "projectId": "p1"})
    trash.delete("assignment", where={"id": "a2"}, reason="sick")
    trash.delete("assignment", where={"id": "brunos"}, reason="Bruno left")
    writes = len(planner.wire.writes())
    with pytest.raises(Refused, match="would lack 1 note"):
        trash.export("resource", AIKO)
    export = trash.export("resource", AIKO, cascade=True)
    assert export.counts == {"resource": 1, "project": 1, "assignment": 2, "note": 1}
    assert (export.deleted, export.withheld) == ({"assignment": 1}, {"resource": 1, "assignment": 1})
    values = export.rows["resource"][0].values
    assert (values["name"], values["rate"], values["photo"], values["tags"]) == ("Aiko", "1.5", "0xff", ["a", "b"])
    assert [entry["reason"] for entry in export.deletions] == ["sick"]
    assert not any(word in repr(export).lower() for word in ("hunter2", "bruno", "r2"))
    trash.export("resource", where={"name": "Aiko"}, cascade=True, out=(file := io.BytesIO()))
    archive = zipfile.ZipFile(file)
    assert json.loads(archive.read("data.json"))["counts"] == export.counts
    assert b'"\'=1+1"' in archive.read("csv/assignment.csv")
    assert len(planner.wire.writes()) == writes


def test_an_erase_takes_a_condition_a_reason_and_missing_keys(planner):
    trash = planner.trash
    planner.add(resource("r1", email="aiko@example.org"), resource("r2"), project("p1"), assignment("a1"))
    trash.delete("resource", AIKO, reason="left")
    planner.add(resource("r1", name="Dara"))
    assert trash.export("resource", AIKO, pick="current").deletions == ()
    with pytest.raises(AmbiguousKey):
        trash.erase("resource", where={"team": "t1", "id": "r1"})
    erasure = trash.erase("resource", where={"email": "aiko@example.org"}, reason="Asked by aiko@example.org")
    receipt = trash.deletion(erasure.id)
    assert (erasure.counts, receipt.where) == ({"resource": 1, "assignment": 1}, None)
    assert receipt.reason == "Asked by [erased]"
    assert "aiko" not in stored_text(planner).lower() and "Dara" in stored_text(planner)
    keys = ["team=t1,id=r2", "team=t1,id=r9"]
    with pytest.raises(NotFound, match="--skip-missing"):
        trash.erase("resource", keys)
    erasure = trash.erase("resource", keys, skip_missing=True)
    assert (erasure.counts, erasure.missing[0].key["id"]) == ({"resource": 1}, "r9")
