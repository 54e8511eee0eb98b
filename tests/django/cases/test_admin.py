"""The confirmation, Undo, and the trash's pages, as a superuser meets them."""

import json
import re
from datetime import timedelta
from unittest import mock

import pytest
from django.contrib import admin
from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.auth.models import User
from django.db import connection
from django.db.models import Case, When
from django.test import Client, RequestFactory
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from django.utils.safestring import mark_safe

from reprieve.django import acting, erase, get_trash, signals
from reprieve.django.admin import TrashAdmin
from reprieve.errors import Contention, SchemaChanged
from tests.django.cases.admin_support import TRASH, Staff, last_deletion, on_one_engine, overriding, rights_to
from tests.django.cases.support import names
from tests.django.shop.models import (
    Author,
    Book,
    Invoice,
    Publisher,
    Restaurant,
    Review,
    Seat,
    Sticker,
    Tag,
    Token,
)

pytestmark = pytest.mark.usefixtures("books")

GONE = "That is not in the trash."


@pytest.fixture
def author(rolled_back):
    return Author.objects.create(name="<b>Aiko</b>")


@pytest.fixture
def books(author):
    books = [Book.objects.create(name=f"Tides {n}", author=author) for n in (1, 2, 3)]
    Review.objects.create(name="Fine", book=books[0])
    return books


@pytest.fixture
def confirmation(author):
    return f"/admin/shop/author/{author.pk}/delete/"


@pytest.fixture
def staff(rolled_back, caplog):
    yield Staff()
    assert not [each for each in caplog.get_records("call") if "leaves out" in each.message]


def inline_form(name, **inlines):
    """Return a change form's fields. Each inline is a list of objects to delete, and of (object, new name)."""
    form = {"name": name}
    for prefix, rows in inlines.items():
        form |= {f"{prefix}-TOTAL_FORMS": len(rows), f"{prefix}-INITIAL_FORMS": len(rows)}
        for n, row in enumerate(rows):
            row, fields = (
                (row[0], {"name": row[1]}) if isinstance(row, tuple) else (row, {"name": row.name, "DELETE": "on"})
            )
            form |= {f"{prefix}-{n}-{field}": value for field, value in {"id": row.pk, **fields}.items()}
    return form


# Deleting


@on_one_engine
def test_the_confirmation_counts_without_loading(staff, books, confirmation):
    with mock.patch.object(Book, "from_db", side_effect=AssertionError):
        staff.get(confirmation)
    assert "Books: 3" in staff.text
    assert "can be restored until" in staff.text
    assert "<b>Aiko" not in staff.html
    Invoice.objects.create(name="no. 1", book=books[0])
    assert "1 invoice: no. 1" in staff.post(confirmation, {"post": "yes"}).text
    assert Author.objects.count() == 1


def test_a_confirmation_holds_only_for_the_row_that_it_showed(staff, author, confirmation):
    action = {"action": "delete_selected", "_selected_action": author.pk}
    for ask in (lambda: staff.get(confirmation), lambda: staff.post("/admin/shop/author/", action)):
        answer = ask().form("Yes")
        Author.objects.update(name=f"Someone else {len(answer[0])}")
        assert "Nothing was deleted. That has changed" in staff.post(*answer).text
        assert Author.objects.count() == 1
        ask().press("Yes")
        assert Author.objects.count() == 0
        staff.press("Undo")
    # A changelist_view that does not call Django's own still runs its actions through this.
    request = RequestFactory().post("/", action)
    request.user = staff.user
    page = admin.site.get_model_admin(Author).response_action(request, Author.objects.all())
    assert 'name="reprieve_plan"' in page.render().text


@on_one_engine
def test_the_users_table_is_an_account_table():
    assert get_trash().graph().tables[User._meta.db_table].account


@on_one_engine
def test_a_cascade_needs_the_permissions_that_django_asks_for(staff, books, confirmation):
    with overriding(Book, has_delete_permission=lambda _, obj=None: obj != books[1]):
        assert staff.client.post(confirmation, {"post": "yes"}).status_code == 403
    assert Staff("delete_author", "delete_book").client.post(confirmation, {"post": "yes"}).status_code == 403


@on_one_engine
def test_undo(staff, confirmation):
    staff.get(confirmation).press("Yes")
    assert (Author.objects.count(), get_trash().deletions()[0].by) == (0, str(staff.user.pk))
    assert "Undo brings back 1 author, 3 books and 1 review. Undo" in staff.text
    undo = staff.form("Undo")
    assert "Restored 1 author, 3 books and 1 review." in staff.post(*undo).text
    assert staff.url == "/admin/shop/author/"
    assert GONE in staff.post(*undo).text


@on_one_engine
def test_undo_of_a_save_brings_back_plain_inlines_too(staff, books):
    book, url = books[0], f"/admin/shop/book/{books[0].pk}/change/"
    sticker, review = Sticker.objects.create(name="New", book=book), book.reviews.get()
    staff.post(url, inline_form("Renamed", reviews=[review], stickers=[sticker]))
    assert (book.reviews.count(), book.stickers.count()) == (0, 0)
    assert "Undo brings back 1 review and 1 sticker. It undoes no other change." in staff.text
    assert staff.press("Undo").url == url
    assert (names(book.reviews), names(book.stickers)) == (["Fine"], ["New"])
    assert "Undo" not in staff.post(url, inline_form("Renamed", reviews=[review], stickers=[])).text
    assert not get_trash().deletions()


@on_one_engine
def test_a_veto_is_a_message(staff, author, books, confirmation):
    def veto(**_):
        raise ValueError("<i>Not</i> on Fridays.")

    action = {"action": "delete_selected", "_selected_action": author.pk}
    signals.deleting.connect(veto, Book)
    try:
        assert "Nothing was deleted. <i>Not</i> on Fridays." in staff.get(confirmation).press("Yes").text
        assert "Nothing was deleted. <i>Not" in staff.post("/admin/shop/author/", action).press("Yes").text
        staff.post(f"/admin/shop/author/{author.pk}/change/", inline_form("Renamed", books=books))
        assert "Nothing was saved. <i>Not" in staff.text
    finally:
        signals.deleting.disconnect(veto, Book)
    assert (names(Author.objects), Book.objects.count(), LogEntry.objects.count()) == ([author.name], 3, 0)


# Finding and restoring


@pytest.mark.parametrize("use_tz", [False], ids=["naive"])
def test_an_object_is_found_and_restored_alone(staff, author, books):
    books[0].delete(by=staff.user, reason="<i>typo</i>")
    with acting(by="cron"):
        Book.objects.all().delete()
    assert staff.get().rows == ["2 books", "Book “Tides 1”"]
    assert re.search("2 books .* cron .* <i>typo</i> 1 book and 1 review .* staff0", staff.text)
    assert staff.follow("2 books").rows == ["Tides 2", "Tides 3"]
    page = staff.url
    assert staff.get(page.partition("?")[0], q=" tides 3").rows == ["Tides 3"]
    assert "Restored 1 book." in staff.press("Restore: Book “Tides 3”").text
    assert staff.url.startswith(page.partition("?")[0])
    assert names(Book.objects) == ["Tides 3"]
    assert staff.get(page).press("Restore: Book").url.startswith(f"{TRASH}?")
    assert GONE in staff.get(page).text
    assert staff.get(q="FINE").follow("Fine").rows == ["Fine"]
    author.delete()
    staff.get(q="fine").press("Restore: Review")
    assert "The review “Fine” belongs to the book “Tides 1” , which is in the trash." in staff.text
    assert "belongs to the author “<b>Aiko</b>”" in staff.press("Restore that too").text
    assert "<b>Aiko" not in staff.html
    assert "Restored 1 author, 3 books and 1 review." in staff.press("Restore that too").text
    assert "The trash is empty." in staff.get().text


@on_one_engine
def test_restoring_a_parent_leaves_the_rest_of_its_deletion(staff, books):
    books[0].delete()
    Author.objects.create(name="Ben")
    Author.objects.all().delete()
    staff.get().press("Restore: Book").press("Restore that too")
    assert (names(Author.objects), Book.objects.count()) == (["<b>Aiko</b>"], 3)


@on_one_engine
def test_objects_that_wait_for_each_other_return_together(staff):
    first = Author.objects.create(name="First")
    second = Author.objects.create(name="Second", mentor=first)
    Author.objects.filter(pk=first.pk).update(mentor=second)
    now = timezone.now()
    stamps = Case(When(pk=first.pk, then=now), default=now - timedelta(days=1))
    Author.objects.filter(mentor__isnull=False).update(deleted_at=stamps)
    staff.get().press("Restore")
    while "Restore that too" in staff.text:
        staff.press("Restore that too")
    assert "Restored 2 authors." in staff.text


def test_every_kind_of_key_and_table_is_listed_and_restored(staff, books):
    user = User.objects.create(username="moved")
    rows = [
        user,
        Token.objects.create(),
        Seat.objects.create(row="a,", number=1),
        Restaurant.objects.create(name="Inn"),
    ]
    for row in rows:
        again = type(row)._base_manager.filter(pk=row.pk)
        row.delete()
        staff.get(f"{TRASH}{last_deletion()}/")
        assert "Restored 1" in staff.press(f"Restore: {row._meta.verbose_name.capitalize()} “").text
        assert again.exists()
    Author.objects.update(user=User.objects.get(username="moved"))
    User.objects.filter(username="moved").delete()
    assert staff.get().rows == ["User “moved”"]
    assert staff.follow("moved").rows[:3] == ["moved", "<b>Aiko</b>", "Tides 1"]


@on_one_engine
def test_names_follow_deleted_relations_in_few_queries_and_survive_errors(staff, author, books):
    Author.objects.update(user=User.objects.create(username="moved"))

    def queries():
        with CaptureQueriesContext(connection) as captured:
            staff.get(f"{TRASH}{number}/")
        return len(captured)

    Review.objects.bulk_create(Review(name="More", book=books[1]) for _ in range(2))
    books[1].delete()
    number = last_deletion()
    User.objects.filter(username="moved").delete()
    with mock.patch.object(Review, "__str__", lambda self: mark_safe(f"{self.book.author} ({self.book.author.user})")):
        few = queries()
        assert staff.rows == ["Tides 2", *["<b>Aiko</b> (moved)"] * 2]
        assert "<b>Aiko" not in staff.html
        get_trash().restore(number, with_parents=True)
        Review.objects.bulk_create(Review(book=books[1]) for _ in range(30))
        Book.objects.filter(pk=books[1].pk).delete()
        number = last_deletion()
        User.objects.filter(username="moved").delete()
        assert (queries(), len(staff.rows)) == (few, 33)
    with mock.patch.object(Book, "__str__", side_effect=KeyError):
        assert "Book “Tides 2”" in staff.get().rows


def test_pages_and_rows_marked_by_other_code(staff, author, books):
    Book.objects.filter(pk=books[2].pk).update(deleted_at=timezone.now().replace(microsecond=0) - timedelta(days=1))
    author.delete()
    with mock.patch.object(TrashAdmin, "list_per_page", 1):
        pages = [staff.get().follow("Aiko").rows, *(staff.follow("Next page").rows for _ in range(3))]
        assert pages == [["<b>Aiko</b>"], ["Tides 1"], ["Tides 2"], ["Fine"]]
        assert "Next page" not in staff.text
        assert staff.get().follow("Next page").rows == ["Book “Tides 3”"]
    assert "other code" in staff.text
    staff.follow("Tides 3").press("Restore all").press("Restore that too")
    assert Book.objects.count() == 3


@on_one_engine
def test_refusals_of_a_restore_are_messages_with_links(staff, author, books):
    Author.objects.update(email="x")
    author.delete()
    rival = Author.objects.create(email="x", name="Rival")
    assert "author “<b>Aiko</b>” has the same email as author “Rival”" in staff.get().press("Restore").text
    assert staff.follow("Rival").url == f"/admin/shop/author/{rival.pk}/change/"
    rival.erase()
    for error, said in ((SchemaChanged("shop_book: run it"), "up to date"), (Contention("deadlock"), "Try again")):
        with mock.patch.object(get_trash().backend, "restore", side_effect=error):
            assert said in staff.get().press("Restore").text
        assert str(error) not in staff.text
    staff.get().press("Restore")
    books[0].delete()
    Book.objects.filter(pk=books[1].pk).update(publisher=Publisher.objects.create())
    Book.objects.exclude(pk=books[0].pk).delete()
    both = last_deletion()
    Publisher.objects.all().delete()
    get_trash().purge(deletion=last_deletion())
    assert "The book “Tides 2” belongs to something that is gone for good" in staff.restore(both).text
    staff.follow("Erase it").press("Yes, erase")
    assert "Restored 1 book." in staff.restore(both).text


@on_one_engine
def test_a_restore_offers_the_rest_of_its_action(staff):
    for name in ("first", "second"):  # The test is one transaction.
        User.objects.create(username=name).delete()
    assert "Deleted in the same step, and still in the trash: 1 user." in staff.restore(last_deletion()).text
    assert "Restored 1 user." in staff.press("Restore that too").text
    assert not get_trash().deletions()


@on_one_engine
def test_the_older_of_two_rows_with_one_key_is_never_mistaken_for_the_newer(staff):
    LogEntry.objects.log_actions(staff.user.pk, [User(pk=900, username="old")], CHANGE)
    for name in ("old", "new"):
        User.objects.create(pk=900, username=name).delete()
    staff.get(q="old").press("Restore")
    assert User.objects.get(pk=900).username == "old"
    assert [each.restored_by for each in get_trash().deletions(state="restored")] == [str(staff.user.pk)]
    User.objects.get(pk=900).delete()
    LogEntry.objects.log_actions(staff.user.pk, [User.objects.create(pk=900, username="live")], CHANGE)
    staff.get(q="old").follow("Erase").press("Yes, erase")
    assert (staff.rows, User.objects.get(pk=900).username) == (["User “new”"], "live")
    assert [each.object_repr for each in LogEntry.objects.filter(object_id="900").order_by("pk")] == [
        "[erased]",
        "[erased]",
        "live",
    ]
    assert "has the same ID as user “live”" in staff.press("Restore").text


# Erasing


@on_one_engine
def test_erase_shows_its_whole_effect_and_does_only_that(staff, author, books):
    other = Book.objects.create(name="Edited", author=Author.objects.create(name="Ben"), editor=author)
    books[0].delete()
    earlier = last_deletion()
    author.delete()
    staff.get().follow("Erase: Author")
    for shown in (
        "Erase author “<b>Aiko</b>”?",
        "Destroyed for good 1 author 3 books 1 review",
        "The deletion of book “Tides 1” loses 1 book and 1 review. Nothing of it is left.",
        "no longer linked to it 1 book",
    ):
        assert shown in staff.text
    answer = staff.form("Yes, erase")
    get_trash().hold(earlier)
    assert "A legal hold on the deletion of book “Tides 1”" in staff.post(*answer).text
    assert "On legal hold" in staff.follow("Tides 1").text
    get_trash().release(earlier)
    Book.all_objects.filter(pk=books[1].pk).erase()
    assert "Nothing was erased. That has changed" in staff.post(*answer).text
    answer = staff.form("Yes, erase")
    assert "Erased 1 author, 2 books and 1 review." in staff.post(*answer).text
    assert (list(Book.all_objects.all()), staff.rows) == ([other], [])
    assert GONE in staff.post(*answer).text


@on_one_engine
def test_an_erased_tag_leaves_its_book_restorable_and_a_restored_entry_is_not_erased(staff, author, books):
    tag = Tag.objects.create(name="sea")
    books[0].tags.add(tag)
    books[0].delete()
    tag.delete()
    assert "The rest can still be restored" in staff.get().follow("Erase: Tag").text
    answer = staff.press("Yes, erase").follow("Erase: Book").form("Yes, erase")
    assert "Restored 1 book and 1 review." in staff.get().press("Restore: Book").text
    assert GONE in staff.post(*answer).text
    Invoice.objects.create(name="no. 1", book=books[0]).delete()
    Book.objects.get(pk=books[0].pk).delete()
    assert "cannot be erased while these refer to it" in staff.get().follow("Erase: Book").text
    assert staff.follow("invoice “no. 1”").rows == ["no. 1"]


def test_erase_takes_names_out_of_the_admins_log(staff, author, books):
    namesake = Book.objects.create(name="Tides 1", author=Author.objects.create(name="Ben"))
    editor = Staff()
    editor.post(
        f"/admin/shop/author/{author.pk}/change/", inline_form("A", books=[(books[0], "夜の海"), (books[1], "Sea")])
    )
    staff.post(f"/admin/shop/author/{namesake.author_id}/change/", inline_form("B", books=[(namesake, "夜の海")]))
    editor.user.delete()  # The editor's entries go to the trash.
    number = last_deletion()
    Book.objects.get(pk=books[0].pk).erase()
    get_trash().restore(number)
    messages = (json.loads(each.change_message)[1:] for each in LogEntry.objects.order_by("pk"))
    assert [[part["changed"]["object"] for part in each] for each in messages] == [["[erased]", "Sea"], ["夜の海"]]

    person = Author.objects.create(name="Chie Mori", email="chie@example.com")
    kept = Book.objects.create(name="Edited by Chie Mori", author=author, editor=person)
    LogEntry.objects.log_actions(staff.user.pk, [kept], CHANGE, "Asked chie mori.")
    LogEntry.objects.log_actions(staff.user.pk, [namesake], CHANGE, "Wrote to chie@example.com.")
    person.delete()
    erase(person)
    texts = LogEntry.objects.order_by("pk").values_list("object_repr", "change_message")
    assert list(texts)[2:] == [("Edited by [erased]", "Asked [erased]."), ("Tides 1", "Wrote to [erased].")]


@on_one_engine
def test_someone_deleted_and_restored_before_leaves_no_name(staff, confirmation):
    staff.get(confirmation).press("Yes").press("Undo").get(confirmation).press("Yes")
    staff.get().follow("Erase").press("Yes, erase")
    assert LogEntry.objects.exists()
    assert "Aiko" not in str([*LogEntry.objects.values(), *get_trash().deletions(state=None)])


# Requests


@on_one_engine
def test_each_verb_has_its_own_permission(books, confirmation):
    books[0].delete()
    number, shop = last_deletion(), rights_to("author", "book", "review")
    requests = {
        "view_deletion": lambda client: [client.get(TRASH), client.get(f"{TRASH}{number}/")],
        "erase_deletion": lambda client: [client.post(f"{TRASH}{number}/erase/")],
        "restore_deletion": lambda client: [client.post(f"{TRASH}restore/", {"deletion": number})],
    }
    for permission in requests:
        client = Staff(permission, *shop).client
        allowed = {name for name, send in requests.items() for each in send(client) if each.status_code != 403}
        assert allowed == {permission}
    viewer = Staff(*shop, "view_deletion")
    assert "Undo" not in viewer.post(confirmation, {"post": "yes"}).text
    assert not re.search("Restore|Erase", viewer.get().text + viewer.follow("Aiko").text)


@on_one_engine
def test_bad_requests_change_nothing(staff, author):
    author.delete()
    restore, number = f"{TRASH}restore/", last_deletion()
    strict = Client(enforce_csrf_checks=True)
    strict.force_login(staff.user)
    assert strict.post(restore, {"deletion": number}).status_code == 403
    assert staff.client.get(restore, {"deletion": number}).status_code == 405
    assert staff.client.get(TRASH, {"database": "nope"}).status_code == 404
    for name in (
        [],
        "x",
        "0",
        "9" * 30,
        "at-00010101-000000-000000",
        *(f"{number}/shop.{rest}" for rest in ("x/1", "book/x", "book/\0", f"book/{'9' * 30}")),
    ):
        assert GONE in staff.restore(name).text
    assert staff.post(restore, {"next": "https://example.com/"}).url.startswith(TRASH)
    for text in ("%", "\0x", "9" * 30, "a " * 100):
        assert staff.get(q=text, after="shop.book-x").url
    assert staff.get(after="x").rows == ["Author “<b>Aiko</b>”"]
    assert Author.objects.count() == 0
