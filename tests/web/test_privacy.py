"""A privacy request in the console, for the whole database and for the tenant `a`."""

import io
import zipfile

import pytest

from reprieve.web import Action
from tests.web.support import Console, refusal, text_of

SCHEMA = (
    "CREATE TABLE addresses (id int PRIMARY KEY, team varchar(9), street varchar(40))",
    """CREATE TABLE people (id int PRIMARY KEY, team varchar(9), name varchar(40), password varchar(40), home int,
        FOREIGN KEY (home) REFERENCES addresses (id))""",
    """CREATE TABLE invoices (id int PRIMARY KEY, team varchar(9), person int NOT NULL, billed_to varchar(40),
        phone varchar(40), FOREIGN KEY (person) REFERENCES people (id))""",
    """CREATE TABLE photos (id int PRIMARY KEY, team varchar(9), person int, path varchar(40),
        FOREIGN KEY (person) REFERENCES people (id) ON DELETE CASCADE)""",
    "INSERT INTO addresses VALUES (1, 'a', 'Elm Street'), (2, 'b', 'THEIRS street'), (3, 'a', 'Oak Street')",
    "INSERT INTO people VALUES (1, 'a', 'Ann', 'SECRET', 1), (2, 'b', 'THEIRS', 'SECRET', 2)",
    "INSERT INTO people VALUES (3, 'a', 'Cy', 'SECRET', 3)",
    "INSERT INTO invoices VALUES (1, 'a', 1, 'Ann Lee', '555'), (2, 'a', 1, 'Ann Lee', '555')",
    "INSERT INTO invoices VALUES (3, 'b', 2, 'THEIRS', '')",
    "INSERT INTO photos VALUES (1, 'a', 1, '<b>ann.png'), (2, 'b', 2, 'THEIRS.png'), (3, 'a', 3, 'cy.png')",
)
CONFIG = {
    "links": {"invoices.person": "keep", "people.home": {"owns": True, "rule": "unlink"}},
    "tables": {
        "addresses": {"scope": "team"},
        "people": {"scope": "team", "personal": ["name", "password"]},
        "invoices": {"scope": "team", "personal": ["billed_to"]},
        "photos": {"scope": "team", "events": ["path"]},
    },
}
ANN, CY, THEIRS = ({"table": "people", "key": key} for key in (1, 3, 2))
OUT_OF_SCOPE = (403, "OutOfScope")
on_sqlite = pytest.mark.engines("sqlite")


@pytest.fixture
def trash(db):
    db.run(*SCHEMA)
    return db.trash(CONFIG, mark=["people", "addresses"])


@pytest.fixture
def staff(trash):
    return Console(trash).never_showing("SECRET")


@pytest.fixture
def tenant(trash):
    return Console(trash, scope="a").never_showing("THEIRS")


def unzipped(response):
    assert response.status_code == 200, response.text
    with zipfile.ZipFile(io.BytesIO(response.content)) as archive:
        return "\n".join(archive.read(name).decode() for name in archive.namelist())


def test_a_request_from_export_to_the_last_event(staff, trash, db):
    assert "deleted with the last row that owns it" in staff.read("/")
    assert "[tables.invoices]" in staff.read("/health")
    asked = staff.read("/delete", **ANN)
    assert "2 invoices person Kept" in asked and "1 address people.home owned To the trash" in asked
    options = staff.follow(staff.get("/tables/people"), "Privacy")
    exporting = staff.follow(options, "Export…")
    assert "2 invoices" in text_of(exporting) and "Masked columns of people: password" in text_of(exporting)
    erasing = staff.follow(options, "Erase for good…")
    for download in (staff.follow(exporting, "Download"), staff.follow(erasing, "Download an export first")):
        files = unzipped(download)
        assert all(value in files for value in ("Ann Lee", "Elm Street", "ann.png"))
        assert "SECRET" not in files and "THEIRS" not in files
        assert download.headers["content-disposition"] == 'attachment; filename="people-export.zip"'
        assert (download.headers["content-type"], download.headers["cache-control"]) == ("application/zip", "no-store")
    for sentence in (
        "Kept 2 invoices The link invoices.person is set to keep them. Blanked columns: billed_to",
        "Blanked 1 person Rows that stay refer to these through invoices.person.",
        "invoices: phone",
        "[tables.invoices]",
    ):
        assert sentence in text_of(erasing)
    mistyped = staff.submit(erasing, name="Bob", reason="request 7")
    assert 'value="request 7"' in mistyped.text
    assert "Blanked personal columns in 3 rows. Kept: 2 rows." in text_of(
        staff.submit(mistyped, name="Ann", reason="request 7")
    )
    assert trash.deletions(state="erased")[0].reason == "request 7"
    assert db.column("SELECT billed_to FROM invoices ORDER BY id") == [None, None, "THEIRS"]
    events = staff.follow(staff.get("/"), "Events")
    assert "photos 1 path <b>ann.png" in text_of(events) and "<b>" not in events.text
    acknowledging = staff.select(events, "photos 1")
    assert len(trash.events()) == 1
    assert "No event is waiting Acknowledged 1 event." in text_of(staff.submit(acknowledging))


@on_sqlite
def test_a_deleted_row_is_exported_and_each_step_has_its_permission(staff, trash):
    number = trash.delete("people", 3).id
    exporting = staff.follow(staff.get(f"/trash/{number}"), "Export…")
    assert "In the trash: 3 rows." in text_of(exporting) and "cy.png" in unzipped(staff.follow(exporting, "Download"))
    assert staff.get("/export.zip", **CY, headers={"Sec-Fetch-Site": "cross-site"}).url.path.endswith("/export")
    assert refusal(staff.post("/api/export", table="people", key=9)) == (404, "NotFound")
    (event,) = staff.read("/api/events")["items"]
    assert (event["kind"], event["values"], event["deletion"]) == ("deleted", {"path": "cy.png"}, number)
    for action, path, body in (
        ("export", "/api/export", ANN),
        ("hold", "/api/hold", ANN),
        ("hold", "/api/release", ANN),
        ("erase", "/api/events/acknowledge", {"ids": [event["id"]]}),
    ):
        assert Console(trash, actions=set(Action) - {action}).post(path, **body).status_code == 403
        assert Console(trash, read_only=True).post(path, **body).status_code == 403
        assert Console(trash, actions=[action]).post(path, **body).status_code == 200
    assert not trash.events()
    other = Console(trash, actions=set(Action) - {"export"})
    assert [other.get(path, **ANN).status_code for path in ("/export", "/export.zip")] == [403, 403]
    assert "export" not in (other.read("/erase", **ANN) + other.read("/privacy", **ANN)).lower()


@on_sqlite
def test_a_hold_is_shown_on_its_row_and_named_when_it_blocks(staff, trash):
    holding = staff.follow(staff.get("/privacy", table="photos", key=3, back="/tables/photos"), "Legal hold…")
    assert text_of(staff.submit(holding, reason="case 12")).count("3 Legal hold") == 1
    assert "Rows on legal hold photos 3 case 12" in staff.read("/trash", state="held")
    (hold,) = staff.read("/api/holds", table="photos", key=3)
    assert (hold["reason"], hold["placed_by"], hold["row"]["key"]) == ("case 12", "marta", {"id": 3})
    refused = staff.post("/api/erase", **CY, confirm="Cy")
    assert refusal(refused) == (409, "OnHold") and "photos 3" in refused.json()["error"]["message"]
    blocked = staff.get("/erase", **CY)
    assert "Release it first. photos 3" in text_of(blocked) and "To confirm" not in blocked.text
    assert "To confirm, type Cy" in text_of(staff.submit(staff.follow(blocked, "Release…")))
    assert [each.released_by for each in trash.row_holds()] == ["marta"]
    assert "3 Legal hold" not in staff.read("/tables/photos")


def test_a_tenant_has_its_own_exports_and_holds_and_no_events(tenant, trash, db):
    trash.hold_row("people", 2, "THEIRS case")
    trash.hold_row("people", 3, "THEIRS to know", by="THEIRS")
    trash.delete("photos", 2)
    files = unzipped(tenant.post("/api/export", **ANN))
    assert "Ann Lee" in files and "THEIRS" not in files
    assert "[tables" not in tenant.read("/erase", **ANN)
    for path in ("/api/export", "/api/hold"):
        assert refusal(tenant.post(path, **THEIRS)) == (404, "NotFound")
    for path in ("/privacy", "/export", "/export.zip"):
        assert tenant.get(path, **THEIRS).status_code == 404
    assert tenant.call("/api/release", **THEIRS) == tenant.read("/api/holds", **THEIRS) == []
    assert [(each["row"]["label"], each["reason"]) for each in tenant.read("/api/holds")] == [("Cy", "legal hold")]
    assert "Cy" in tenant.read("/trash", state="held") and "Cy" in tenant.read("/erase", **CY)
    assert refusal(tenant.post("/api/release", **CY)) == (403, "NotYourHold")
    assert [each["scope"] for each in tenant.call("/api/hold", **ANN, reason="ours")] == ["a"]
    assert len(tenant.call("/api/release", **ANN)) == 1
    assert (
        refusal(tenant.get("/api/events")) == refusal(tenant.post("/api/events/acknowledge", ids=[1])) == OUT_OF_SCOPE
    )
    assert "Events" not in tenant.read("/") and len(trash.events()) == 1
    assert sum(each.in_force for each in trash.row_holds()) == 2


@on_sqlite
@pytest.mark.parametrize("crossing", ["invoices SET team = 'b' WHERE id = 2", "addresses SET team = 'b' WHERE id = 1"])
def test_a_kept_or_owned_row_of_another_tenant_is_out_of_scope(tenant, trash, db, crossing):
    db.run(f"UPDATE {crossing}")
    before = db.snapshot()
    for path in ("preview", "delete", "export", "hold", "erase/preview"):
        assert refusal(tenant.post(f"/api/{path}", **ANN)) == OUT_OF_SCOPE, path
    assert refusal(tenant.post("/api/erase", **ANN, confirm="Ann")) == OUT_OF_SCOPE
    assert (db.snapshot(), trash.row_holds()) == (before, ())
