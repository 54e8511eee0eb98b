"""The outbox and the erasure log."""

import pytest

import reprieve
from reprieve.dynamodb import leading_keys
from reprieve.dynamodb.storage import outbox
from tests.dynamodb.support import AIKO, ENTITIES, LINKS, Crash, assignment, resource, stored_text


def configured(new_planner, **more):
    planner = new_planner(config={"entities": ENTITIES, "links": LINKS, "dynamodb": {"index_lag": "0s"}, **more})
    planner.trash.install()
    return planner


def unconfigured(planner):
    """Return a `Trash` that knows only the entities, and what was recorded."""
    return reprieve.Trash(planner.table, config={key: planner.config[key] for key in ("entities", "links", "dynamodb")})


def die_after_the_next_transaction(planner):
    def crash(operation, *_):
        if operation == "TransactWriteItems":
            planner.wire.after.remove(crash)
            raise Crash

    planner.wire.after.append(crash)


def drain(trash):
    events = list(page := trash.events(limit=5))
    while page.next:
        events += (page := trash.events(limit=5, after=page.next))
    assert trash.acknowledge(events[:1]) + trash.acknowledge(events) == len(events)
    return [(event.kind, event.deletion) for event in events], sorted(event.values["path"] for event in events)


def test_each_verb_reports_its_items_even_if_the_process_dies(new_planner, small_transactions, monkeypatch):
    monkeypatch.setattr(outbox, "BLOCK_EVENTS", 2)
    planner = configured(new_planner, tables={"assignment": {"events": ["path", "missing", "hours"]}})
    planner.fill(0)
    paths = [f"aiko-{number}.pdf" for number in range(7)]
    planner.add(*(assignment(f"a{number}", path=path) for number, path in enumerate(paths)))
    trash = unconfigured(planner)
    deletion = trash.delete("resource", AIKO).id
    first = trash.events()[0]
    assert (first.table, first.key["team"], first.values["missing"], first.values["hours"]) == (
        "assignment",
        "t1",
        None,
        8,
    )
    assert first.id < 2**53 and planner.faults() == []
    others = leading_keys("t2", ["TEAM#t2"])
    assert "aiko-" not in str([item for key, item in planner.everything().items() if key[0] in others])
    trash.restore(deletion, dry_run=True)
    trash.restore(deletion)
    assert drain(trash) == ([("deleted", deletion)] * 7 + [("restored", deletion)] * 7, sorted(paths * 2))

    one = trash.delete("assignment", "team=t1,startDate=2027-01-04,id=a0").id
    trash.purge(older_than="0s")
    assert drain(trash) == ([("deleted", one), ("destroyed", one)], paths[:1] * 2)
    trash.delete("assignment", "team=t1,startDate=2027-01-04,id=a1")
    drain(trash)
    die_after_the_next_transaction(planner)
    with pytest.raises(Crash):
        planner.trash.erase("resource", AIKO)
    trash.purge()
    with pytest.raises(reprieve.Refused, match="not been acknowledged"):
        trash.uninstall()
    assert drain(trash) == ([("destroyed", one + 2)] * 6, paths[1:])
    assert "aiko-" not in stored_text(planner) and planner.faults() == []


def test_a_replay_erases_who_is_back_and_nobody_else(new_planner, tmp_path):
    log = tmp_path / "erasures.jsonl"
    entities = ENTITIES | {"project": ENTITIES["project"] | {"identity": "created"}}
    planner = configured(new_planner, erasure_log=str(log), entities=entities)
    planner.fill(2)
    planner.add(resource("r3", name="Cy"), resource("r4", name="Di"), {"pk": "TEAM#t1", "sk": "PRJ#p2", "created": 1})
    planner.add(resource("r1", name="Aiko Sato"))
    trash = unconfigured(planner)
    trash.delete("resource", "team=t1,id=r3")
    backup = planner.everything()
    planner.add(resource("r5", name="Eve"), {"pk": "TEAM#t1", "sk": "PRJ#p2", "created": 1, "name": "Renamed"})
    trash.erase("resource", [AIKO, "team=t1,id=r3", "team=t1,id=r5"])
    trash.erase("project", "team=t1,id=p2")
    die_after_the_next_transaction(planner)
    with pytest.raises(Crash):
        planner.trash.erase("resource", "team=t1,id=r4")
    trash.purge()
    planner.wire.crash_before_write(0)
    with pytest.raises(Crash):
        planner.trash.erase("resource", "team=t1,id=r2")
    assert "t1" not in log.read_text()

    planner.reset(backup)
    planner.add(resource("r5", name="Newcomer"))
    done = trash.replay()
    assert sorted(row.key["id"] for row in done.erased) == ["p2", "r1", "r3", "r4"]
    assert done.counts == {"resource": 3, "assignment": 2, "project": 1}
    assert [(each.cause, each.row.label) for each in done.left] == [("undecided", "Newcomer"), ("undecided", "r2")]
    assert not any(name in stored_text(planner) for name in ("Sato", "'Di'"))
    after = planner.snapshot()
    assert (trash.replay().erased, planner.snapshot()) == ((), after)
