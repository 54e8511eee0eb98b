"""What can happen between the batches of a restore in the background. tests/laws compares its results."""

import pytest

import reprieve
from reprieve import State
from reprieve.sql.storage import unlink
from reprieve.sql.verbs.restore_job import returned_rows, rivals
from tests.work.conftest import work_until

ALL = {"tenants": 1, "projects": 3, "tasks": 12}


@pytest.mark.parametrize("marked", [(), ("tenants", "projects", "tasks")])
def test_it_stops_at_a_conflict_is_left_by_purge_and_goes_on(tenants, marked):
    trash, told = tenants.trash(mark=marked), []
    trash.after_restore(told.append)
    before, deletion = tenants.snapshot(), trash.delete("tenants", 1)
    tenants.run("INSERT INTO tasks (id, project, code) VALUES (99, 4, 't7')")
    begun = trash.restore(deletion.id, background=True, by="marta")
    assert (begun.state, begun.counts, tenants.live("tenants"), told) == (State.RESTORING, ALL, [2], [])

    work = trash.work(batch_size=2)
    assert "taken by tasks 99" in work.problems[0].message
    job = trash.job(deletion.id)
    assert (job.verb, job.total, job.stopped_because) == ("restore", 16, work.problems[0].message)
    assert 4 <= job.done < 16
    assert trash.purge(older_than="0").counts == {}
    if not marked:  # The tasks in the trash are not yet pinned to the projects that have returned.
        with pytest.raises(reprieve.Refused, match="still restoring"):
            trash.erase("tenants", 1)

    tenants.run("DELETE FROM tasks WHERE id = 99")
    work = trash.work()
    assert (work.problems, work.jobs, list(work.finished)) == ((), (), told)
    assert (told[0].counts, told[0].relinked, tenants.snapshot()) == (ALL, {"notes": 1}, before)
    entry = trash.deletion(deletion.id)
    assert (entry.state, entry.counts, entry.restored_by) == (State.RESTORED, ALL, "marta")


def test_the_call_meets_the_refusals_of_the_roots(tenants):
    trash = tenants.trash()
    before = tenants.snapshot()
    project, tenant = trash.delete("projects", 1), trash.delete("tenants", 1)
    with pytest.raises(reprieve.ParentDeleted):
        trash.restore(project.id, background=True)
    tenants.run("INSERT INTO tenants VALUES (1, 'Other')")
    with pytest.raises(reprieve.Conflict):
        trash.restore(tenant.id, background=True)
    tenants.run("DELETE FROM tenants WHERE id = 1")
    plan = trash.restore(project.id, background=True, with_parents=True, dry_run=True)
    assert (plan.deletions, trash.jobs()) == ((tenant.id, project.id), ())
    trash.restore(project.id, background=True, with_parents=True, expect=plan)
    assert trash.job(project.id) == trash.job(tenant.id) is not None
    (result,) = trash.work(jobs=project.id, batch_size=3).finished
    assert (result.counts, tenants.snapshot()) == (ALL, before)


def test_children_follow_a_parent_that_is_deleted_again_and_not_one_that_was_in_its_way(tenants):
    trash = tenants.trash()
    before, first = tenants.snapshot(), trash.delete("tenants", 1)
    trash.restore(first.id, background=True)
    tenants.run("INSERT INTO projects VALUES (3, 2)")
    assert trash.work(batch_size=1).problems
    rival = trash.delete("projects", 3)
    work_until(trash, lambda: {1, 2, 3} <= set(tenants.live("projects")))
    again = trash.delete("projects", 2)
    tenants.run("INSERT INTO projects VALUES (2, 2)")
    (result,) = trash.work(batch_size=5).finished
    assert (result.waiting, result.waiting_for) == ({"tasks": 4}, (again.id,))
    assert tenants.column("SELECT id FROM tasks WHERE project = 2") == []
    assert trash.deletion(rival.id).counts == {"projects": 1}
    tenants.run("DELETE FROM projects WHERE id = 2")
    trash.restore(again.id)
    assert tenants.snapshot() == before


@pytest.mark.parametrize("background", [False, True])
def test_a_job_whose_rows_have_lost_a_parent_is_finished_by_a_partial_restore(tenants, background):
    trash = tenants.trash()
    deletion = trash.delete("tenants", 1)
    trash.restore(deletion.id, background=True)
    work_until(trash, lambda: {1, 2, 3} <= set(tenants.live("projects")))
    tenants.run("DELETE FROM projects WHERE id = 2")
    assert "gone for good" in trash.work(batch_size=1).problems[0].message
    result = trash.restore(deletion.id, partial=True, background=background)
    (result,) = trash.work(batch_size=3).finished if background else [result]
    assert (result.counts, [each.counts for each in result.left]) == ({**ALL, "tasks": 8}, [{"tasks": 4}])
    assert (trash.deletion(deletion.id).state, trash.jobs()) == (State.RESTORABLE, ())
    tenants.run("INSERT INTO projects VALUES (2, 2)")
    with pytest.raises(reprieve.ParentGone):
        trash.restore(deletion.id)


@pytest.mark.parametrize("marked", [(), ("tenants",), ("tenants", "projects", "tasks"), ("tasks",)])
def test_a_delete_is_cancelled_in_the_background(tenants, marked):
    trash = tenants.trash(mark=marked)
    trash.delete("tasks", 1)
    before, deletion = tenants.snapshot(), trash.delete("tenants", 1, background=True)
    work_until(trash, lambda: len(tenants.live("tasks")) < 18)
    assert trash.restore(deletion.id, background=True).state is State.RESTORING
    assert tenants.live("tenants") == [1, 2]
    assert not trash.work(batch_size=2).problems
    assert (tenants.snapshot(), trash.deletion(deletion.id).state) == (before, State.RESTORED)
    assert trash.restore_row("tasks", 1).counts == {"tasks": 1}


@pytest.mark.engines("sqlite")
def test_an_owned_parent_waits_with_its_owner_and_a_hold_outlasts_the_job(tenants):
    tenants.run(
        "CREATE TABLE files (id int PRIMARY KEY)",
        "CREATE TABLE kinds (id int PRIMARY KEY)",
        "ALTER TABLE tasks ADD COLUMN file int REFERENCES files",
        "ALTER TABLE tasks ADD COLUMN kind int REFERENCES kinds ON DELETE CASCADE",
        "INSERT INTO files SELECT id FROM tasks",
        "INSERT INTO kinds VALUES (1)",
        "UPDATE tasks SET file = id, kind = CASE WHEN id < 3 THEN 1 END",
    )
    trash = tenants.trash({"links": {"tasks.file": {"owns": True}}})
    deletion, _ = trash.delete("tenants", 1), trash.delete("kinds", 1)
    trash.hold(deletion.id)
    expected = trash.restore(deletion.id, dry_run=True)
    trash.restore(deletion.id, background=True)
    (result,) = trash.work(batch_size=1).finished
    assert (result.counts, result.waiting) == (expected.counts, {"tasks": 2, "files": 2})
    with pytest.raises(reprieve.OnHold):
        trash.erase("tasks", 12)


def test_a_row_that_waits_for_a_marked_parent_goes_back_to_its_table_marked(tenants):
    tenants.run(
        "CREATE TABLE kinds (id int PRIMARY KEY)",
        """CREATE TABLE labels (id int PRIMARY KEY, task int, kind int,
           FOREIGN KEY (task) REFERENCES tasks (id) ON DELETE CASCADE,
           FOREIGN KEY (kind) REFERENCES kinds (id) ON DELETE CASCADE)""",
        "INSERT INTO kinds VALUES (1)",
        "INSERT INTO labels VALUES (1, 1, 1), (2, 5, NULL)",
    )
    trash = tenants.trash(mark=["kinds", "labels"])
    tenant, kind = trash.delete("tenants", 1), trash.delete("kinds", 1)
    trash.restore(tenant.id, background=True)
    assert trash.work(batch_size=4).finished[0].waiting == {"labels": 1}
    assert (tenants.live("labels"), sorted(tenants.column("SELECT id FROM labels"))) == ([2], [1, 2])
    assert trash.restore(kind.id).counts == {"kinds": 1, "labels": 1}


def projects_are_back(tenants, trash):
    deletion = trash.delete("tenants", 1)
    trash.restore(deletion.id, background=True)
    work_until(trash, lambda: {1, 2, 3} <= set(tenants.live("projects")))
    return deletion


@pytest.mark.parametrize("deleted_too", [False, True])
def test_children_do_not_pass_to_a_new_row_with_their_parents_key(tenants, deleted_too):
    trash = tenants.trash()
    before, deletion = tenants.snapshot(), projects_are_back(tenants, trash)
    tenants.run("UPDATE projects SET id = 20 WHERE id = 2", "INSERT INTO projects VALUES (2, 2)")
    other = deleted_too and trash.delete("projects", 2)
    assert "projects 2 has changed since it returned" in trash.work(batch_size=3).problems[0].message
    with pytest.raises(reprieve.RestoreRefused, match="may be another row"):
        trash.restore(deletion.id, partial=True)
    assert tenants.column("SELECT id FROM tasks WHERE project = 2") == []
    if other:
        assert trash.restore(other.id).counts == {"projects": 1}
    tenants.run("DELETE FROM projects WHERE id = 2", "UPDATE projects SET id = 2 WHERE id = 20")
    assert (trash.work().problems, tenants.snapshot()) == ((), before)


def test_a_changed_parent_is_known_by_a_unique_text_or_vouched_for(tenants, monkeypatch):
    monkeypatch.setattr(returned_rows, "FORGOTTEN_AT_ONCE", 2)
    tenants.run(
        "ALTER TABLE projects ADD COLUMN slug varchar(9)",
        "CREATE UNIQUE INDEX slugs ON projects (slug)",
        "UPDATE projects SET slug = 'first' WHERE id = 1",
    )
    trash = tenants.trash()
    deletion = projects_are_back(tenants, trash)
    tenants.run("UPDATE projects SET tenant = 2 WHERE id < 3")
    message = trash.work(batch_size=1).problems[0].message
    assert "projects 2 has changed" in message and f"`reprieve restore {deletion.id} --background`" in message
    trash.restore(deletion.id, background=True)
    assert trash.work().finished[0].counts == ALL
    stored = "reprieve.returned_rows" if tenants.kind == "postgresql" else "reprieve_returned_rows"
    assert tenants.rows(f"SELECT 1 FROM {stored}") == []


@pytest.mark.parametrize("most", [1, 500])
def test_a_partial_job_leaves_both_rows_that_need_one_value(tenants, monkeypatch, most):
    monkeypatch.setattr(rivals, "MOST_RIVALS", most)
    trash = tenants.trash()
    first = trash.delete("tenants", 1)
    tenants.run("UPDATE tasks SET code = 't2' WHERE id = 23")
    ids = [first.id, trash.delete("tenants", 2).id]
    expected = trash.restore(ids, partial=True, dry_run=True)
    trash.restore(ids, partial=True, background=True)
    (result,) = trash.work(batch_size=4).finished
    assert (result.counts, [each.counts for each in result.left]) == (expected.counts, [{"tasks": 2}])
    assert {*range(1, 25)} - {*tenants.live("tasks")} == {2, 23}


@pytest.mark.parametrize("marked", [(), ("tenants", "projects", "tasks")])
def test_a_row_counts_as_linked_again_once_and_only_if_it_was_live(tenants, marked):
    for table, column in (("notes", "task"), ("projects", "latest")):
        key = f", ADD FOREIGN KEY ({column})" * (tenants.kind == "mysql")  # MySQL ignores a column's own REFERENCES.
        tenants.run(
            f"ALTER TABLE {table} ADD COLUMN {column} int{key} REFERENCES tasks (id) ON DELETE SET NULL",
            f"UPDATE {table} SET {column} = 12",
        )
    trash = tenants.trash(mark=marked)
    before, deletion = tenants.snapshot(), trash.delete("tenants", 1)
    expected = trash.restore(deletion.id, dry_run=True)
    trash.restore(deletion.id, background=True)
    assert trash.work(batch_size=4).finished[0].relinked == expected.relinked == {"notes": 2, "projects": 3}
    assert tenants.snapshot() == before


@pytest.mark.parametrize("meanwhile", ["nothing", "deleted again", "removed", "key reused"])
def test_many_references_are_given_back_in_batches(tenants, meanwhile):
    tenants.run(f"INSERT INTO notes VALUES {', '.join(f'({n}, 1)' for n in range(3, 12))}")
    trash = tenants.trash()
    before, deletion = tenants.snapshot(), trash.delete("tenants", 1)

    def linked():
        return len(tenants.column("SELECT id FROM notes WHERE tenant = 1"))

    trash.restore(deletion.id, background=True)
    trash.work(batch_size=3, stop=linked)
    assert linked() == 3
    if meanwhile == "deleted again":
        again = trash.delete("tenants", 1)
        assert (trash.work(batch_size=3).problems, linked()) == ((), 0)
        assert trash.restore(again.id).relinked == {"notes": 10}
    elif meanwhile == "nothing":
        assert trash.work(batch_size=3).finished[0].relinked == {"notes": 10}
    else:
        tenants.run("DELETE FROM tenants WHERE id = 1")
        tenants.run("INSERT INTO tenants VALUES (1, 'Other')" if meanwhile == "key reused" else "SELECT 1")
        cause = "may be another row" if meanwhile == "key reused" else "gone for good"
        assert (cause in trash.work(batch_size=3).problems[0].message, linked()) == (True, 0)
        return
    assert tenants.snapshot() == before


def test_an_erase_waits_for_the_references_to_its_row(tenants):
    tenants.run("INSERT INTO tenants VALUES (3, 'Cog')", "INSERT INTO notes VALUES (3, 3), (4, 3), (5, 3)")
    trash = tenants.trash()
    trash.restore(trash.delete("tenants", 3).id, background=True)
    work_until(trash, lambda: 3 in tenants.live("tenants"))
    with pytest.raises(reprieve.Refused, match="still restoring"):
        trash.erase("tenants", 3)


def test_the_call_does_not_try_all_the_references_to_a_few_rows(tenants, monkeypatch):
    tenants.run("INSERT INTO tenants VALUES (3, 'Cog')", "INSERT INTO notes VALUES (3, 3), (4, 3), (5, 3)")
    trash, relinked = tenants.trash(), []
    deletion = trash.delete("tenants", 3)
    monkeypatch.setattr(unlink, "relink", lambda *arguments: relinked.append(arguments))
    assert (trash.restore(deletion.id, background=True).state, relinked) == (State.RESTORING, [])
