"""Jobs in the console. Ten rows count as large here."""

import re

import pytest
import tenacity
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from reprieve.sql.verbs import restore_job
from reprieve.web.background import service
from reprieve.web.server import LocalConsole
from tests.web.support import Console, press, refusal, text_of

SCHEMA = (
    "CREATE TABLE boards (id int PRIMARY KEY, team varchar(9), name varchar(40))",
    """CREATE TABLE cards (id int PRIMARY KEY, team varchar(9), board int,
        FOREIGN KEY (board) REFERENCES boards (id) ON DELETE CASCADE)""",
    """CREATE TABLE pins (id int PRIMARY KEY, team varchar(9), name varchar(40), card int,
        FOREIGN KEY (card) REFERENCES cards (id))""",
    "INSERT INTO boards VALUES (1, 'a', 'Roadmap'), (2, 'b', 'THEIRS board'), (3, 'a', 'Ideas')",
    "INSERT INTO cards VALUES " + ", ".join(f"({n}, '{'ab'[n // 30]}', {1 + n // 30})" for n in range(60)),
)
CONFIG = {"tables": {name: {"scope": "team"} for name in ("boards", "cards", "pins")}}
ROADMAP = {"table": "boards", "key": 1}
on_sqlite = pytest.mark.engines("sqlite")


@pytest.fixture(autouse=True)
def _small_is_large(monkeypatch):
    monkeypatch.setattr(service, "LARGE", 10)


@pytest.fixture
def trash(db):
    db.run(*SCHEMA)
    return db.trash(CONFIG, mark=["boards"])


def take_some(trash, number):
    """Advance a job until it has taken some cards, and not all."""
    seen = []
    trash.work(jobs=number, batch_size=8, progress=seen.append, stop=lambda: any("cards" in each for each in seen))
    assert 1 < trash.job(number).done < 31


def test_a_delete_is_followed_cancelled_finished_and_restored(trash, db):
    console, before = Console(trash), db.snapshot()
    assert "background" not in console.read("/delete", table="boards", key=3)
    asking = console.get("/delete", **ROADMAP)
    assert "It needs reprieve work" in text_of(asking) and "checked" not in asking.text
    db.run("INSERT INTO cards VALUES (99, 'a', 1)")
    started = console.submit(asking, background="true")
    assert started.url.path.endswith("/trash/1")
    for page in (text_of(started), console.read("/trash"), console.read("/")):
        assert "Deleting “Roadmap”" in page and "No worker has begun this yet" in page and "reprieve work" in page
    take_some(trash, 1)
    job, page = console.read("/api/deletions/1/job"), console.get("/trash")
    assert console.read("/api/jobs") == [job] and not job["idle"] and "No worker" not in page.text
    assert re.search(rf"So far: {job['done']} rows|{job['done']} of about", text_of(page))
    assert "Restored" in text_of(console.submit(console.follow(page, "Cancel…")))
    db.run("DELETE FROM cards WHERE id = 99")
    assert (db.snapshot(), console.read("/api/deletions/1/job")) == (before, None)

    started = console.submit(console.get("/delete", **ROADMAP), background="true")
    take_some(trash, 2)
    console.submit(console.follow(started, "Undo u"))
    assert db.snapshot() == before

    console.submit(console.get("/delete", **ROADMAP), background="true")
    trash.work(jobs=3)
    undoing = console.follow(console.get("/trash"), "Undo u")
    assert "30 cards" in text_of(undoing)
    assert "Restore 31 rows" in text_of(console.follow(undoing, "Check first what would return…"))
    assert "Restoring “Roadmap”" in text_of(console.submit(undoing, background="true"))
    trash.work(jobs=3)
    assert db.snapshot() == before

    erasing = console.submit(console.get("/erase", **ROADMAP), name="Roadmap", background="true")
    assert "Erasing" in text_of(erasing) and "Cancel…" not in erasing.text
    trash.work(jobs=4)
    assert (db.column("SELECT id FROM boards ORDER BY id"), console.read("/api/jobs")) == ([2, 3], [])


@on_sqlite
def test_a_job_is_for_the_rows_that_were_confirmed(trash, db):
    console = Console(trash)
    plan = console.call("/api/preview", **ROADMAP)
    for expected in (plan, {"counts": plan["counts"]}):
        other = console.post("/api/delete", table="boards", key=3, expect=expected, background=True)
        assert refusal(other) == (409, "PlanChanged")
    erasing = console.get("/erase", **ROADMAP)
    db.run("UPDATE boards SET team = 'b' WHERE id = 1")
    assert console.submit(erasing, name="Roadmap", background="true").status_code == 409
    assert trash.jobs() == ()


def test_a_tenant_sees_and_cancels_only_its_own_jobs(trash, db):
    tenant = Console(trash, scope="a").never_showing("THEIRS")
    theirs = trash.delete("boards", 2, background=True).id
    ours = tenant.call("/api/delete", **ROADMAP, background=True)
    assert ours["state"] == "deleting" and [job["deletion"] for job in tenant.read("/api/jobs")] == [ours["id"]]
    for path in (f"/api/deletions/{theirs}/job", f"/jobs?deletion={theirs}", f"/trash/{theirs}/restore"):
        assert tenant.get(path).status_code == 404
    assert refusal(tenant.post(f"/api/deletions/{theirs}/restore")) == (404, "NotFound")
    take_some(trash, ours["id"])
    tenant.submit(tenant.follow(tenant.get("/trash"), "Cancel…"))
    assert [job.deletion for job in trash.jobs()] == [theirs] and db.live("cards") == list(range(60))
    assert "background" not in tenant.read("/erase", **ROADMAP)
    assert refusal(tenant.post("/api/erase", **ROADMAP, confirm="Roadmap", background=True)) == (403, "OutOfScope")


@on_sqlite
def test_a_worker_goes_on_when_its_delete_is_cancelled_in_the_background(trash, db, monkeypatch):
    monkeypatch.setattr(restore_job, "TRIED_ROWS", 1)
    tenant, before = Console(trash, scope="a"), db.snapshot()
    number, cancelled = trash.delete("boards", 1, background=True).id, []

    def cancel(counts):
        if "cards" in counts and not cancelled:
            cancelled.append(tenant.call(f"/api/deletions/{number}/restore", background=True)["state"])

    trash.work(jobs=number, batch_size=8, progress=cancel)
    assert (cancelled, trash.jobs(), db.snapshot()) == (["restoring"], (), before)


@on_sqlite
def test_a_refusal_leads_to_the_job_in_its_way_and_keeps_its_masks(trash, db):
    number = trash.delete("boards", 2, background=True).id
    take_some(trash, number)
    console = Console(trash)
    refused = console.submit(console.get("/erase", table="boards", key=2), name="THEIRS board", background="true")
    assert "still working on these rows. Try again when it is done. Deletion 1" in text_of(refused)
    masked = db.trash({"tables": {**CONFIG["tables"], "boards": {"masked": ["name"], "label": "name"}}})
    answer = Console(masked).post("/api/erase", table="boards", key=2, confirm="2", background=True)
    assert refusal(answer) == (409, "Unfinished") and "THEIRS board" not in answer.text


@on_sqlite
def test_a_stopped_job_says_why_but_quotes_nothing_hidden(trash, db):
    number = trash.delete("boards", 1, background=True).id
    db.run("INSERT INTO pins VALUES (1, 'b', 'THEIRS pin', 7)")
    trash.work(jobs=number)
    assert f"It has stopped. {trash.job(number).stopped_because}" in Console(trash).read(f"/trash/{number}")
    masked = db.trash({"tables": {**CONFIG["tables"], "pins": {"masked": ["name"], "label": "name"}}})
    for console in (Console(trash, scope="a"), Console(masked)):
        assert "It has stopped." in console.never_showing("THEIRS").read("/trash")
        assert console.read("/api/jobs")[0]["stopped_because"] == service.CAUSE_WITHHELD


@on_sqlite
def test_serve_finishes_its_own_jobs_and_does_nothing_else(db):
    db.run(*SCHEMA)
    trash = db.trash({"retention": "0s"}, mark=["boards"])
    due, other = trash.delete("boards", 3).id, trash.delete("boards", 2, background=True).id
    console = LocalConsole(trash)
    client = TestClient(console, base_url="http://127.0.0.1", headers={"Authorization": f"Bearer {console.token}"})
    number = client.post("/api/delete", json={**ROADMAP, "background": True}).json()["id"]
    busy = tenacity.retry_if_result(bool)
    tenacity.Retrying(retry=busy, stop=tenacity.stop_after_delay(30), wait=tenacity.wait_fixed(0.05))(trash.job, number)
    assert console.worker.close() == []
    assert [trash.deletion(each).state for each in (due, other, number)] == ["restorable", "deleting", "restorable"]
    assert trash.purge(dry_run=True).deletions == 2


@on_sqlite
def test_the_page_follows_a_job_to_its_end(visit, planner, db):
    number = planner.delete("projects", 1, background=True).id
    page = visit("/trash", viewport={"width": 340, "height": 640})
    expect(page.get_by_text("No worker has begun this yet")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    cancel = page.get_by_role("link", name="Cancel…")
    cancel.focus()
    seen = []
    planner.work(jobs=number, batch_size=2, progress=seen.append, stop=lambda: bool(seen))
    expect(page.get_by_text("No worker has begun this yet")).to_be_hidden()
    expect(cancel).to_be_focused()
    planner.work(jobs=number)
    expect(page.get_by_role("progressbar")).to_have_count(0)
    press(page, "Restore Website relaunch", "link")
    expect(page.get_by_label("Run in the background")).to_be_checked()
    press(page, "Restore")
    expect(page.get_by_role("heading", name="Website relaunch Restored")).to_be_visible()
    assert 1 in db.live("projects")


@pytest.mark.engines("dynamodb")
def test_dynamodb_exports_and_lists_its_jobs_only_on_request(console, planner):
    assert "Legal hold" not in console.read("/privacy", table="resources", key=1)
    assert "5 assignments" in console.read("/export", table="resources", key=8)
    assert console.post("/api/export", table="resources", key=1).content.startswith(b"PK")
    assert "No job is unfinished" in text_of(console.follow(console.get("/trash"), "In the background"))
    console.submit(console.get("/delete", table="resources", key=1), background="true")
    (number,) = (each.id for each in planner.deletions(state=None))
    planner.work(jobs=number)
    console.submit(console.get(f"/trash/{number}/restore"), background="true")
    planner.work(jobs=number)
    assert planner.deletion(number).state == "restored"
    console.submit(console.get("/erase", table="resources", key=1), name="Aiko Tanaka", background="true")
    planner.work()
    assert [each.counts for each in planner.deletions(state="erased")] == [{"resources": 1, "assignments": 14}]
