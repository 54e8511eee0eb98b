"""Nobody sees, restores or erases in the trash what the site would not let them see or delete live."""

import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Group, User
from django.db import connection
from django.db.models import Count, Exists, OuterRef
from django.test.utils import CaptureQueriesContext

from reprieve.django import acting, get_trash
from tests.django.cases.admin_support import (
    TRASH,
    VERBS,
    Staff,
    last_deletion,
    on_one_engine,
    overriding,
    rights_to,
    showing,
)
from tests.django.cases.support import names
from tests.django.shop.models import Author, Book, Club, Membership, Publisher, Review, Sticker

pytestmark = pytest.mark.usefixtures("rolled_back")

GONE, FORBIDDEN = "That is not in the trash.", "you need permission to delete it"


@pytest.fixture
def editor(rolled_back):
    return Staff(*VERBS, *rights_to("author", "book", "review", "club", "publisher", "sticker"))


def write(name, author=None, **fields):
    return Book.objects.create(name=name, author=author or Author.objects.create(), **fields)


def assert_hidden(staff, number, table, key):
    """The deletion's pages and buttons answer as they do for one that never was."""
    for name in (number, f"{number}/{table}/{key}"):
        assert GONE in staff.restore(name).text
    for page in ("", "erase/", f"erase/?object={table}/{key}"):
        assert GONE in staff.get(f"{TRASH}{number}/{page}").text
    assert staff.get(q=str(key)).rows == []
    assert get_trash().deletion(number).state == "restorable"


@on_one_engine
def test_an_editor_of_one_app_has_no_way_to_a_deleted_superuser(editor):
    boss = User.objects.create(pk=900, username="boss", is_superuser=True)
    boss.delete()
    assert "The trash is empty." in editor.get().text
    assert_hidden(editor, last_deletion(), "auth.user", 900)

    get_trash().restore(last_deletion())
    author = Author.objects.create(name="Aiko", user_id=900)
    write("Earlier", author=author).delete()
    write("Tides", author=author)
    with acting(by="cron", reason="boss left"):
        User.objects.get(pk=900).delete()
    number = last_deletion()
    assert editor.get().rows == ["1 author and 1 book", "Book “Earlier”"]
    pages = [editor.text, editor.follow("1 author").text]
    assert editor.rows == ["Aiko", "Tides"]
    assert "Restore all" not in editor.text
    pages += [editor.press("Restore: Author").text, editor.get().press("Restore: Book").press("Restore that too").text]
    assert all("you do not have permission to restore" in page for page in pages[2:])
    assert FORBIDDEN in editor.restore(number).text
    assert FORBIDDEN in editor.get(f"{TRASH}{number}/erase/").text
    assert not [page for page in pages if "boss" in page or "cron" in page or "user" in page]
    assert not User.objects.filter(pk=900).exists()


OWNERSHIP = {
    "join": lambda rows, user: rows.filter(author__user=user),
    "subquery": lambda rows, user: rows.filter(Exists(Author.objects.filter(user=user, pk=OuterRef("author")))),
    "list": lambda rows, user: rows.filter(author__in=list(user.author_set.values_list("pk", flat=True))),
    "aggregate": lambda rows, user: rows.annotate(n=Count("reviews")).filter(author__user=user, n__lt=5),
}


@on_one_engine
def test_get_queryset_decides_for_marked_rows(editor):
    check_lists_searches_counts_and_single_restores(editor, moved=False)


def test_get_queryset_decides_for_moved_rows(editor):
    check_lists_searches_counts_and_single_restores(editor, moved=True)


def check_lists_searches_counts_and_single_restores(editor, moved):
    publisher, me = Publisher.objects.create(name="Acme"), Author.objects.create(name="Me", user=editor.user)
    write("Mine 1", author=me, publisher=publisher)
    write("Mine 2", author=me, publisher=publisher)
    theirs = write("Theirs", publisher=publisher, pk=900)
    secret = write("Secret", publisher=publisher, pk=901)
    secret.delete()
    alone = last_deletion()
    with acting(reason="Theirs is wrong"):
        Book.objects.all().delete()
    bulk = last_deletion()
    me.delete()
    if moved:
        publisher.delete()
    for narrow in OWNERSHIP.values():
        with showing(Book, narrow):
            assert editor.get().rows[-2:] == ["Author “Me”", "2 books"]
            assert "Theirs" not in editor.text
            assert editor.follow("2 books").rows == ["Mine 1", "Mine 2"]
            assert [editor.get(q=text).rows for text in ("mine 2", "theirs")] == [["Mine 2"], []]
    with showing(Book, OWNERSHIP["join"]):
        assert_hidden(editor, alone, "shop.book", 901)
        assert GONE in editor.restore(f"{bulk}/shop.book/{theirs.pk}").text
        assert "one by one" in editor.restore(bulk).text
        editor.follow("one by one").press("Restore: Book “Mine 1”")
        for _ in range(1 + moved):
            editor.press("Restore that too")
    assert names(Book.objects) == ["Mine 1"]


@on_one_engine
def test_an_exclusion_sees_the_rows_that_were_deleted_along(rolled_back):
    staff, board = Staff(*VERBS, *rights_to("user")), Group.objects.create(name="board")
    User.objects.create(username="clerk").delete()
    chair = User.objects.create(pk=900, username="chair")
    chair.groups.add(board)
    chair.delete()
    for rule in (
        showing(User, lambda rows, _: rows.exclude(groups__name="board")),
        showing(User, lambda rows, _: rows.exclude(pk__in=[each.pk for each in board.user_set.all()])),
        overriding(User, has_view_or_change_permission=lambda _, obj=None: not (obj and obj.groups.exists())),
    ):
        with rule:
            assert staff.get().rows == ["User “clerk”"]
            assert_hidden(staff, last_deletion(), "auth.user", 900)
    assert staff.get(q="clerk").rows == ["clerk"]


@on_one_engine
def test_a_membership_counts_only_if_it_went_with_the_club(editor):
    me = Author.objects.create(user=editor.user)
    for name in ("Mine", "Left"):
        club = Club.objects.create(name=name)
        membership = Membership.objects.create(club=club, author=me)
        if name == "Left":
            membership.delete()
        club.delete()
    with showing(Club, lambda rows, user: rows.filter(members__user=user)):
        assert (editor.get().rows, editor.get(q="left").rows) == (["Club “Mine”"], [])
        assert GONE in editor.restore(last_deletion()).text
        assert "Restored 1 club and 1 membership." in editor.get().press("Restore").text


def test_a_key_that_was_used_again_gives_no_right_to_the_old_rows(editor):
    publisher = Publisher.objects.create(pk=900, name="theirs")
    write("Secret", publisher=publisher).delete()
    publisher.delete()
    publisher = Publisher.objects.create(pk=900, name="mine")
    write("Own", publisher=publisher).delete()
    with (
        showing(Book, lambda rows, _: rows.filter(publisher__name="mine")),
        showing(Publisher, lambda rows, _: rows.filter(name="mine")),
    ):
        assert (editor.get().rows, editor.get(q="secret").rows) == (["Book “Own”"], [])


@on_one_engine
def test_every_row_that_would_return_or_be_erased_needs_the_right(editor, caplog):
    author = Author.objects.create(name="Aiko")
    book, _ = write("Tides", author=author), write("Free", author=author)
    Review.objects.create(name="Locked", book=book)
    write("Hidden", editor=author)
    Book.objects.filter(author=author).delete()
    books = last_deletion()
    author.delete()
    for rule in (
        overriding(Review, has_delete_permission=lambda _, obj=None: obj is None or obj.book.name != "Tides"),
        overriding(Review, has_delete_permission=lambda _, obj=None: obj is None or obj.misspelt),
        showing(Review, lambda rows, _: rows.exclude(name="Locked")),
    ):
        with rule:
            assert FORBIDDEN in editor.get().follow("Erase: Author").text
            assert FORBIDDEN in editor.restore([last_deletion(), books]).text
            assert FORBIDDEN in editor.restore([last_deletion(), f"{books}/shop.book/{book.pk}"]).text
            assert Author.deleted_objects.exists()
    assert "misspelt" in caplog.text
    with showing(Book, lambda rows, _: rows.exclude(name="Hidden")):
        assert "to it Objects that you do not have permission to view" in editor.get().follow("Erase: Author").text
    with rule:
        editor.get(q="free").press("Restore").press("Restore that too")
        assert names(author.books) == ["Free"]
        get_trash().restore(books)
        assert "Undo" not in editor.get(f"/admin/shop/book/{book.pk}/delete/").press("Yes").text


@on_one_engine
def test_a_rival_is_named_only_to_whoever_may_see_it_and_hidden_fields_are_not_searched(editor):
    Author.objects.create(name="Aiko", email="x@example.com").delete()
    Author.objects.create(name="Rival", email="x@example.com")
    with showing(Author, lambda rows, _: rows.filter(name="Aiko")):
        assert "the same email as another author." in editor.get().press("Restore").text
    assert editor.get(q="example.com").rows == ["Aiko"]
    with overriding(Author, fields=["name"]):
        assert editor.get(q="example.com").rows == []


@on_one_engine
def test_a_model_with_only_an_inline_follows_its_parents_page(editor):
    for name in ("Mine", "Theirs"):
        Sticker.objects.create(name=name, book=write(name)).delete()
    Membership.objects.create(name="No page", club=Club.objects.create(), author=Author.objects.create()).delete()
    assert Staff(*VERBS, *rights_to("sticker", "membership")).get().rows == []
    assert len(Staff().get().rows) == 3
    with showing(Book, lambda rows, _: rows.filter(name="Mine")):
        assert editor.get().rows == ["Sticker “Mine”"]
        with overriding(Book, has_change_permission=lambda _, obj=None: obj is None):
            assert FORBIDDEN in editor.press("Restore").text
        assert "Restored 1 sticker." in editor.press("Restore").text


@on_one_engine
def test_a_list_takes_as_many_queries_for_many_deletions_as_for_few(editor):
    me, counts = Author.objects.create(user=editor.user), []
    for number in (2, 10):
        for _ in range(number):
            write("Mine", author=me).delete()
        with showing(Book, OWNERSHIP["join"]), CaptureQueriesContext(connection) as captured:
            editor.get()
        counts.append(len(captured))
    assert (len(editor.rows), counts[0]) == (12, counts[1])


@on_one_engine
def test_another_site_with_another_database(editor, other_database):
    editor.get(f"/admin/shop/author/{Author.objects.create(pk=900, name='Here').pk}/delete/").press("Yes")
    there = Author.objects.using("other").create(pk=900, name="There")
    editor.get(f"/branch/shop/author/{there.pk}/delete/").press("Yes")
    undo, trash = editor.form("Undo"), "/branch/reprieve/deletion/"
    assert [editor.get(url, database=alias).rows for url in (TRASH, trash) for alias in ("default", "other")] == [
        ["Author “Here”"],
        [],
        [],
        ["Author “There”"],
    ]
    assert editor.follow("There").url.startswith(trash)
    assert editor.post(*undo).url == "/branch/shop/author/"
    Author.objects.using("other").get().delete()
    editor.get(trash, database="other").follow("Erase").press("Yes, erase")
    assert [Author.all_objects.using(alias).count() for alias in ("default", "other")] == [1, 0]
    assert set(LogEntry.objects.values_list("object_repr", flat=True)) == {"Here", "[erased]", "1 author"}
