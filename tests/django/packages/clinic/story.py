"""Deletes that are the same with and without reprieve, and then what only reprieve can do. Run by test_twins.py."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
import reversion
from django.apps import apps
from django.conf import settings
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import User
from django.core.files.base import ContentFile
from django.core.management import call_command
from django.db import connection, transaction
from django.db.models import DateTimeField, QuerySet
from mptt.models import MPTTModel
from watson import search

import reprieve
from tests.django.packages.clinic import models as clinic
from tests.django.packages.clinic.models import Board, Card, Folder, Patient

TREES = [getattr(clinic, f"{kind}{name}") for name in ("Folder", "Section", "Topic") for kind in ("", "Sorted")]
TREES.append(clinic.Entry)
ACTIONS = ("add", "add", "move", "delete", "delete", "undo")
ROUNDS = int(os.environ.get("ROUNDS", "20"))


def live_rows(without=()):
    """Return every live row of every model. Times differ between the twins, and content types have other ids."""
    found = {}
    types = dict(apps.get_model("contenttypes.ContentType").objects.values_list("pk", "model"))
    for model in apps.get_models(include_auto_created=True):
        if model._meta.app_label not in ("auth", "contenttypes", "reprieve") and not any(
            word in model._meta.label for word in without
        ):
            fields = (each for each in model._meta.local_concrete_fields if not isinstance(each, DateTimeField))
            names = [field.attname for field in fields if field.name != "serialized_data"]
            found[model._meta.db_table] = [
                {name: types[value] if name.endswith("type_id") else value for name, value in row.items()}
                for row in QuerySet(model).order_by("pk").values(*names)
            ]
    return found


def files():
    return sorted(path.name for path in Path(settings.MEDIA_ROOT).iterdir())


def add_node(model, parent, name):
    if issubclass(model, MPTTModel):
        return model.objects.create(parent=parent, name=name)
    return parent.add_child(name=name) if parent else model.add_root(name=name)


def parents_in(model):
    """Return each node's parent, after checking the tree in the package's own terms."""
    nodes = list(model.objects.all())
    if issubclass(model, MPTTModel):
        for node in nodes:
            assert {*node.get_children()} == {each for each in nodes if each.parent_id == node.pk}
            assert (node.level, node.get_descendant_count()) == (len(node.get_ancestors()), len(node.get_descendants()))
        assert len({node.tree_id for node in nodes}) == sum(node.is_root_node() for node in nodes)
        parents = {node.pk: node.parent_id for node in nodes}
    else:
        parents = {node.pk: getattr(node.get_parent(), "pk", None) for node in nodes}
        if model is clinic.Entry:
            assert len({(node.parent_id, node.sib_order) for node in nodes}) == len(nodes)
        else:
            assert not any(model.find_problems())
    for parent in set(parents.values()) if model.__name__.startswith("Sorted") else ():
        names = [node.name for node in nodes if parents[node.pk] == parent]
        assert names == sorted(names), model
    return parents


def fill():
    staff = User.objects.create()
    for name in ("aiko", "bram", "chen"):
        with reversion.create_revision():
            patient = Patient.objects.create(name=f"{name}@example.com", photo=ContentFile("face", f"{name}.png"))
            patient.tags.add("new", f"room {len(name)}")
            for visit in ("first", "second"):
                patient.visit_set.create(name=visit)
        LogEntry.objects.log_actions(staff.pk, [patient], 1)
        clinic.Wheelchair.objects.create(owner=patient, manual=ContentFile("push", f"{name}.txt"))
    clinic.Diary.objects.create(name="monday")
    for board in (Board.objects.create(), Board.objects.create()):
        for name in "abcde":
            Card.objects.create(board=board, name=name)
    for model in TREES:
        for name in ("a", "b", "aa", "ab", "ac", "aba", "abb", "ba", "c"):
            add_node(model, model.objects.filter(name=name[:-1]).first(), name)


def deletes():
    yield Patient.objects.get(name__startswith="aiko")
    yield Patient.objects.filter(name__startswith="bram")
    yield clinic.Asset.objects.all()
    yield Card.objects.get(board=1, name="a")
    yield Card.objects.filter(board=1, name__in="bd")
    yield Board.objects.get(pk=2)
    for model in TREES:
        for name in ("ab", "aa", "b"):
            yield model.objects.get(name=name)


def undo_everything(trash, before, all_files):
    assert files() == all_files
    for deletion in trash.deletions():
        trash.restore(deletion.id, dry_run=True)
        call_command("reprieve", "restore", str(deletion.id), "--yes")
    assert live_rows(without=["Historical", "auditlog", "watson"]) == before
    assert [entry.title for entry in search.search("aiko")] == ["aiko@example.com"]
    assert [each.history_type for each in Patient.objects.first().history.order_by("history_id")] == ["+", "-", "+"]
    assert clinic.Diary.history.count() == 2


def restore_trees_after_other_changes(trash):
    """Each node returns under the parent that it had, wherever that is by then."""
    chance = random.Random(ROUNDS)
    for model in TREES:
        parents, waiting = parents_in(model), []
        for step in range(ROUNDS):
            nodes, action = list(model.objects.order_by("pk")), chance.choice(ACTIONS)
            node, other = (chance.choice(nodes) if nodes else None for _ in range(2))
            if action == "add" or not nodes:
                parent = chance.choice([node, node, None])
                parents[add_node(model, parent, f"{chance.choice('abc')}{step}").pk] = parent and parent.pk
            elif action == "move" and node != other and not other.is_descendant_of(node):
                if issubclass(model, MPTTModel):
                    node.parent = other
                    node.save()
                else:
                    node.move(other, "sorted-child" if model.node_order_by else "first-child")
                parents[node.pk] = other.pk
            elif action == "delete":
                node.delete()
                waiting.append(trash.deletions()[0].id)
            elif action == "undo" and waiting:
                trash.restore(chance.choice(waiting), with_parents=True)
                waiting = [deletion.id for deletion in trash.deletions()]
            assert parents_in(model).items() <= parents.items(), (model, step, action)
        while deletions := trash.deletions():
            trash.restore(deletions[-1].id, with_parents=True)
        assert parents_in(model) == parents


def restore_one_node(trash):
    from reprieve.django import erase, restore, restoring_under

    root = Folder.add_root(name="x")
    child = root.add_child(name="y")
    leaf = child.add_child(name="z")
    with pytest.raises(reprieve.Unsupported, match="Call delete"):
        erase(child)
    with pytest.raises(reprieve.Unsupported, match="Call delete"):
        trash.delete("clinic_folder", child.pk)
    root.delete()
    with pytest.raises(reprieve.ParentDeleted, match=f"folder {root.pk}, is deleted"):
        restore(child)
    assert restore(root).counts == {"clinic_folder": 3}
    leaf.delete()
    child.delete()
    trash.purge(deletion=trash.deletions()[0].id)
    Folder.objects.get(pk=root.pk).add_child(name="in its place")
    with pytest.raises(reprieve.RestoreRefused, match="has been destroyed"):
        restore(leaf)
    with restoring_under(root):
        restore(leaf)
    assert parents_in(Folder)[leaf.pk] == root.pk
    leaf.delete()
    root.delete()
    assert erase(root).counts == {"clinic_folder": 3}
    parents_in(Folder)


def restore_nodes_that_have_no_notes(trash):
    """Release 0.2.0 kept none."""
    from reprieve.django import erase, restore, restoring_under

    def delete(node):
        model.objects.get(pk=node.pk).delete()
        with connection.cursor() as cursor:
            cursor.execute("DELETE FROM django_reprieve_notes")

    for model in (Folder, clinic.Section):
        root = model.add_root(name="p")
        child = root.add_child(name="q")
        leaf = child.add_child(name="r")
        before = parents_in(model)
        delete(root)
        with pytest.raises(reprieve.ParentDeleted):
            restore(leaf)
        restore(root)
        assert parents_in(model) == before
        delete(child)
        with pytest.raises(reprieve.RestoreRefused, match="restoring_under"):
            restore(child)
        with restoring_under(root):
            trash.restore(trash.deletions()[0].id)
        assert parents_in(model) == before
        delete(child)
        assert erase(child).counts == {model._meta.db_table: 2}


def restore_a_step_whose_position_was_taken(trash):
    board = Board.objects.create()
    first, second = board.step_set.create(), board.step_set.create()
    clinic.Step.objects.filter(pk=second.pk).delete()
    third = board.step_set.create()
    trash.restore(trash.deletions()[0].id)
    assert list(board.step_set.values_list("pk", "_order")) == [(first.pk, 0), (second.pk, 1), (third.pk, 2)]


def restore_an_action_and_part_of_a_tree(trash):
    for model in TREES:
        root = add_node(model, None, "root")
        kept, waiting = (add_node(model, model.objects.get(pk=root.pk), name) for name in ("kept", "waiting"))
        leaf = add_node(model, model.objects.get(pk=waiting.pk), "leaf")
        add_node(model, model.objects.get(pk=leaf.pk), "below")
        before = parents_in(model)
        with transaction.atomic():
            for node in (leaf, kept):
                model.objects.get(pk=node.pk).delete()
        action = trash.action(trash.deletions()[0].id)
        model.objects.get(pk=waiting.pk).delete()
        parent = trash.deletions()[0].id
        part = trash.restore(action[0], together=True, partial=True)
        assert (sum(part.counts.values()), len(action)) == (1, 2), (model, part)
        assert parents_in(model).items() <= before.items()
        trash.restore([*trash.action(action[0]), parent] if part.left else parent)
        assert parents_in(model) == before


def restore_cards_in_any_order(trash):
    chance = random.Random(7)
    for _ in range(ROUNDS // 5):
        for key in chance.sample(list(Card.objects.filter(board=1).values_list("pk", flat=True)), 4):
            Card.objects.get(pk=key).delete()
        Card.objects.create(board_id=1)
        for deletion in chance.sample(list(trash.deletions(table="clinic_card")), 4):
            trash.restore(deletion.id)
            positions = list(Card.objects.filter(board=1).order_by("order").values_list("order", flat=True))
            assert positions == list(range(len(positions)))


def refuse_the_plain_command(trash):
    def require_refusal(*words):
        command = [sys.executable, "-m", "reprieve", *words, "--yes", "--db", os.environ["URL"]]
        ran = subprocess.run(command, capture_output=True, text=True)
        assert ran.returncode and "manage.py reprieve" in " ".join((ran.stdout + ran.stderr).split()), ran

    Folder.objects.get(name="ac").delete()
    before = live_rows()
    require_refusal("restore", str(trash.deletions()[0].id))
    require_refusal("delete", "clinic_folder", "1")
    require_refusal("erase", "clinic_patient", "1")
    assert live_rows() == before


def purge_and_erase(trash):
    from reprieve.django import erase, preview_erase

    Card.objects.filter(board=1).order_by("order").first().delete()
    clinic.Visit.objects.filter(patient=1).first().delete()
    Patient.objects.get(pk=2).delete()
    before = live_rows()
    assert not trash.purge(older_than="0s").blockers
    assert (live_rows(), files()) == (before, ["aiko.png", "aiko.txt", "chen.png", "chen.txt"])
    Patient.objects.get(pk=3).delete()
    for target in (Patient(pk=3), Patient(pk=1), Card.objects.filter(board=1).order_by("order").first()):
        before, plan = live_rows(), preview_erase(target)
        assert erase(target).counts == plan.counts
        for table, rows in live_rows().items():
            assert all(row in before[table] for row in rows)
            assert len(before[table]) - len(rows) <= plan.counts.get(table, 0), table
    assert files() == []
    assert Patient.history.count() == Patient.history.filter(id=2).count() > 0
    assert not clinic.Visit.history.exclude(patient_id=2)
    require_absent("chen@")


def keep_the_history_of_another_row_with_the_key(trash):
    if settings.WAY == "moved":  # A marked row keeps its key.
        Patient.objects.create(pk=900, name="old").delete()
        Patient.objects.create(pk=900, name="new")
        with pytest.raises(reprieve.AmbiguousKey, match="does not say which"):
            trash.erase("clinic_patient", 900, pick=trash.deletions()[0].id)
        assert trash.erase("clinic_patient", 900, pick="all").counts["clinic_historicalpatient"] == 3


def erase_the_history_of_a_kept_row(trash):
    from reprieve.django import erase

    patients = [Patient.objects.create(name=name) for name in ("Odalys", "Pim")]
    for patient in patients:
        clinic.Bill.objects.create(patient=patient, name=patient.name)
    assert erase(patients[0]).kept == {"clinic_bill": 1}
    assert (clinic.Bill.objects.count(), [each.name for each in clinic.Bill.history.all()]) == (2, ["Pim"])
    require_absent("Odalys")
    clinic.Bill.objects.all().delete()


def require_absent(text):
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f"SELECT * FROM {connection.ops.quote_name(table)}")
            assert text not in str(cursor.fetchall()), table


def uninstall_and_install(trash):
    trash.purge(older_than="0s")
    call_command("reprieve", "uninstall", "--yes")
    assert not [name for name in connection.introspection.table_names() if "reprieve_" in name]
    call_command("reprieve", "install", "--yes")
    assert "django_reprieve_notes" in connection.introspection.table_names()


def test_story():
    call_command("migrate", run_syncdb=True, verbosity=0, skip_checks=False)
    fill()
    before, all_files, states = live_rows(without=["Historical", "auditlog", "watson"]), files(), []
    for target in deletes():
        states.append([target.delete(), live_rows()])
    clinic.Diary.objects.get().delete()  # Its history is counted, since it goes to the trash too.
    states.append(live_rows())
    if settings.WAY != "plain":
        from reprieve.django import get_trash

        undo_everything(get_trash(), before, all_files)
        for chapter in (
            restore_trees_after_other_changes,
            restore_an_action_and_part_of_a_tree,
            restore_one_node,
            restore_nodes_that_have_no_notes,
            restore_a_step_whose_position_was_taken,
            restore_cards_in_any_order,
            refuse_the_plain_command,
            purge_and_erase,
            keep_the_history_of_another_row_with_the_key,
            erase_the_history_of_a_kept_row,
            uninstall_and_install,
        ):
            chapter(get_trash())
    Path(os.environ["STATES"]).write_text(json.dumps(states, default=str))
