"""Several rows, with one question and one Undo."""

import pytest
from playwright.sync_api import expect

from reprieve.web import targets
from tests.web.support import Console, everywhere, press, refusal, text_of

on_sqlite = pytest.mark.engines("sqlite")


@everywhere
def test_selected_or_matching_rows_are_one_deletion(console, planner, db):
    before, people = db.snapshot(), console.get("/tables/resources")
    assert "Nothing is selected" in text_of(console.select(people))
    question = console.select(people, "Aiko Tanaka", "Emi Nakamura")
    assert "Delete 2 resources and 14 related assignments?" in text_of(question) and "emi@" in question.text
    done = console.submit(question)
    assert [deletion.roots for deletion in planner.deletions()] == [2]
    assert "Restored 16 rows." in text_of(console.submit(done)) and db.snapshot() == before

    question = console.follow(console.get("/tables/resources", search="naka"), "Delete all that match…")
    planner.delete("resources", 9)
    again = console.submit(question)
    assert again.status_code == 409 and "Delete “Aiko Tanaka”" in text_of(again)
    assert "Deleted “Aiko Tanaka”" in text_of(console.submit(again))
    late = console.client.get(question.url)
    assert "None of those rows is live" in text_of(late) and "data-stale" in late.text


@on_sqlite
def test_a_confirmed_search_takes_no_other_rows_however_alike_the_counts(db, monkeypatch):
    db.run("CREATE TABLE notes (id int PRIMARY KEY, name text)")
    db.run("INSERT INTO notes VALUES (1, 'junk'), (2, 'junk'), (3, 'junk'), (4, 'real')")
    console, junk = Console(db.trash()), {"table": "notes", "matching": {"search": "junk"}}
    plan = console.call("/api/preview", **junk)
    db.run("UPDATE notes SET name = CASE id WHEN 4 THEN 'junk' ELSE 'real' END WHERE id > 2")
    assert refusal(console.post("/api/delete", **junk, expect=plan)) == (409, "PlanChanged")
    for body in (junk, {**junk, "key": 1}, {"table": "notes"}, {**junk, "matching": {"search": " "}, "expect": plan}):
        assert refusal(console.post("/api/delete", **body)) == (400, "UsageError")
    assert refusal(console.post("/api/delete", table="notes", keys=[])) == (400, "NothingSelected")
    assert db.live("notes") == [1, 2, 3, 4]

    monkeypatch.setattr(targets, "MOST_AT_ONCE", 2)
    refused = console.get("/delete", table="notes", matching=1, search="junk")
    console.submit(console.follow(refused, "Take the first 2 rows…"))
    assert db.live("notes") == [3, 4]
    assert console.call("/api/delete", table="notes", keys=[3, "4"])["counts"] == {"notes": 2}


@on_sqlite
def test_scroll_focus_filters_and_selection_outlast_a_delete(visit, db):
    page = visit("/tables/assignments?search=e", viewport={"width": 1000, "height": 500})
    rows, boxes = page.locator("tbody tr"), page.locator("tbody input")
    keys = rows.locator("th .key").all_inner_texts()
    boxes.nth(12).click()
    boxes.nth(15).click(modifiers=["Shift"])
    rows.nth(11).get_by_role("link", name="Delete").click()
    top = page.evaluate("scrollY")
    press(page, "Delete 1 row")
    expect(page.locator(f"[data-row='{keys[12]}'] .act a").first).to_be_focused()
    press(page, "Delete selected (4)")
    press(page, "Delete 4 rows")
    expect(page.locator(f"[data-row='{keys[16]}'] .act a").first).to_be_focused()
    assert page.evaluate("scrollY") == top > 0 and page.url.endswith("?search=e")
    press(page, "Undo")
    expect(page.locator(f"[data-row='{keys[12]}'] .act a").first).to_be_focused()
    assert len(db.live("assignments")) == 66
