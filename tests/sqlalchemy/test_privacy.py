"""`keep` and `personal` on models, erasing and exporting objects, and jobs."""

import io
import zipfile
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from sqlalchemy.orm import Mapped, mapped_column, relationship

from reprieve import State, Trash, UsageError
from reprieve.sqlalchemy import (
    SoftDelete,
    erase,
    export,
    get_trash,
    keep,
    links,
    personal,
    preview_erase,
    restore,
    soft_delete,
)
from tests.sqlalchemy.declaring import Keyed, add
from tests.sqlalchemy.test_alembic import Project


@pytest.fixture
def shop(base, start):
    class User(SoftDelete, Keyed, base):
        name: Mapped[str] = mapped_column(info=personal())
        notes = relationship("Note", cascade="all, delete-orphan")
        invoices = relationship("Invoice", back_populates="user")

    class Note(Keyed, base):
        user_id: Mapped[int] = mapped_column(sa.ForeignKey("user.id"))

    class Invoice(Keyed, base):
        user_id: Mapped[int] = mapped_column(sa.ForeignKey("user.id"), info=keep())
        billed_to: Mapped[str] = mapped_column(info=personal("A former customer"))
        email: Mapped[str | None] = mapped_column(info=personal(), deferred=True)
        total: Mapped[int]
        user = relationship(User, back_populates="invoices")

    sessions = start(base, expire_on_commit=False)
    for key, name in enumerate(["Aiko", "Bo"], 1):
        invoice = Invoice(id=key, billed_to=name, email=f"{name}@example.com", total=key * 10)
        add(sessions, User(id=key, name=name, notes=[Note(id=key)], invoices=[invoice]))
    return SimpleNamespace(sessions=sessions, User=User, Note=Note, Invoice=Invoice)


def test_a_kept_row_outlives_its_parent_and_an_erase_blanks_it(db, shop):
    with shop.sessions() as session:
        user, invoice, note = (session.get(model, 1) for model in (shop.User, shop.Invoice, shop.Note))
        assert (invoice.user, invoice.email) == (user, "Aiko@example.com")
        deletion = user.soft_delete(session)
        assert (deletion.counts, invoice.user, invoice.user_id) == ({"user": 1, "note": 1}, None, 1)
        assert export(session, user).counts == {"user": 1, "note": 1, "invoice": 1}
        restore(session, deletion)
        note = session.get(shop.Note, 1)
        assert invoice.user is user

        export(session, user, out=(file := io.BytesIO()))
        assert zipfile.ZipFile(file).testzip() is None
        plan = preview_erase(session, user)
        erasure = erase(session, user, reason="request 7", expect=plan)
        assert (erasure.counts, erasure.kept) == ({"note": 1}, {"invoice": 1})
        assert (invoice.billed_to, invoice.email, invoice.total, invoice.user) == ("A former customer", None, 10, None)
        assert "Aiko" not in user.name and note not in session
        session.commit()
    assert db.rows("SELECT billed_to, total FROM invoice ORDER BY id") == [("A former customer", 10), ("Bo", 20)]


def test_a_process_without_the_models_follows_what_they_declared(db, shop):
    with Trash(db.url, config={}) as plain:
        assert plain.erase("user", 2).blanked == {"user": 1, "invoice": 1}
    assert db.column("SELECT billed_to FROM invoice ORDER BY id") == ["Aiko", "A former customer"]


def test_a_job_starts_when_the_session_commits(shop, trash):
    with shop.sessions() as session:
        note = session.get(shop.Note, 2)
        assert soft_delete(session, note, background=True).state is State.DELETING
        assert note in session and len(get_trash(session).jobs()) == 1
        session.rollback()
        assert not trash.jobs()
        deletion = session.get(shop.User, 1).soft_delete(session, background=True)
        session.commit()
        assert session.scalars(sa.select(shop.User.id)).all() == [2]
        session.commit()
        assert [each.counts for each in trash.work().finished] == [{"user": 1, "note": 1}]
        with pytest.raises(UsageError, match="whole deletions"):
            restore(session, note, background=True)
        assert restore(session, deletion, background=True).state is State.RESTORING
        session.commit()
        trash.work()
        assert session.scalars(sa.select(shop.Note.id).order_by(shop.Note.id)).all() == [1, 2]


def test_keep_without_a_foreign_key_goes_on_the_relationship(base):
    class User(Keyed, base):
        pass

    class Visit(Keyed, base):
        user_id: Mapped[int]
        user = relationship(User, primaryjoin="foreign(Visit.user_id) == User.id", info=keep())

    assert [(link.name, link.parent, link.rule) for link in links(base)] == [("visit.user_id", "user", "keep")]

    class Click(Keyed, base):
        user_id: Mapped[int] = mapped_column(info=keep())

    with pytest.raises(UsageError, match="on its relationship"):
        links(base)


def test_a_revision_records_what_the_models_declare(db, tmp_path):
    project = Project(db, tmp_path)
    project.declare(title=sa.String(10), body=sa.String(10))
    post = project.models[1].__table__
    for column, info in ((post.c.user_id, keep()), (post.c.title, personal()), (post.c.body, personal("gone"))):
        column.info.update(info)
    project.generate()
    project.upgrade()
    db.run("INSERT INTO users (id) VALUES (1)", "INSERT INTO posts (id, user_id, title, body) VALUES (1, 1, 'a', 'b')")
    Trash(db.engine).erase("users", 1)
    assert db.rows("SELECT user_id, title, body FROM posts") == [(None, None, "gone")]
