"""Asyncio, SQLModel, Flask-SQLAlchemy and dataclasses."""

import asyncio

import pytest
import sqlalchemy as sa
from sqlalchemy import orm, select
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine

from reprieve import AsyncTrash, Trash
from reprieve.sqlalchemy import SoftDelete, acting, enable
from tests.sqlalchemy import shop
from tests.sqlalchemy.shop import Order, User

ASYNC_DRIVERS = {"sqlite": "aiosqlite", "postgresql": "asyncpg", "mysql": "aiomysql"}
one_engine = pytest.mark.engines("sqlite")


@pytest.mark.parametrize("by_class", [False, True])
def test_async_sessions(engine_kind, db, by_class):
    shop.Base.metadata.create_all(db.engine)
    shop.fill(db.engine)

    class Ours(AsyncSession):
        pass

    async def run():
        engine = create_async_engine(db.engine.url.set(drivername=f"{engine_kind}+{ASYNC_DRIVERS[engine_kind]}"))
        trash, heard = AsyncTrash(engine), []
        sessions = async_sessionmaker(engine, class_=Ours, expire_on_commit=False)
        enable(Ours if by_class else sessions, shop.Base, trash=trash)

        @trash.after_delete
        async def hear(deletion):
            await asyncio.sleep(0)
            heard.append((deletion.key, deletion.by))

        try:
            await trash.install()
            async with sessions() as session, AsyncSession(engine) as plain:
                user = await session.get(User, 1, options=[orm.selectinload(User.orders)])
                first, second, third = user.orders
                with acting("ann"):
                    await session.delete(first)
                await second.soft_delete(session, by="bob")
                assert (await session.execute(sa.delete(Order).where(Order.id == 21))).rowcount == 1
                assert (user.orders, heard) == ([third], [])
                await session.commit()
                assert heard == [("11", "ann"), ("12", "bob"), ("21", None)]
                await first.restore(session)
                assert (user.orders, first.deleted_at) == ([first, third], None)
                await session.commit()
                assert len((await Order.active(session)).all()) == 10
                assert len([order async for order in await session.stream_scalars(select(Order))]) == 10
                assert await plain.scalar(select(sa.func.count(Order.id))) == 12
        finally:
            await engine.dispose()

    asyncio.run(run())


@one_engine
def test_sqlmodel(db):
    from sqlmodel import Field, Relationship, Session, SQLModel, select

    class Base(SQLModel, registry=orm.registry()):
        pass

    class Team(SoftDelete, Base, table=True):
        name: str = Field(primary_key=True)
        heroes: list["Hero"] = Relationship(cascade_delete=True)

    class Hero(Base, SoftDelete, table=True):
        id: int | None = Field(default=None, primary_key=True)
        team_name: str = Field(foreign_key="team.name")

    class Ours(Session):
        pass

    enable(Ours, Base)
    Base.metadata.create_all(db.engine)
    Trash(db.engine).install()
    with Ours(db.engine) as session:
        session.add(team := Team(name="red", heroes=[Hero()]))
        session.commit()
        session.delete(team)
        session.commit()
        assert session.exec(select(Hero)).all() == []
        assert team.deleted_at
        assert team.model_dump() == {"name": "red"}
        team.restore(session)
        assert len(session.exec(select(Hero)).all()) == 1


@one_engine
def test_flask_sqlalchemy(db):
    import flask
    import flask_sqlalchemy

    app = flask.Flask(__name__)
    app.config["SQLALCHEMY_DATABASE_URI"] = db.url
    extension = flask_sqlalchemy.SQLAlchemy(app)

    class Page(SoftDelete, extension.Model):
        id = sa.Column(sa.Integer, primary_key=True)

    enable(extension.session, extension.Model)

    @app.delete("/<int:key>")
    def delete(key):
        extension.session.delete(extension.get_or_404(Page, key))
        extension.session.commit()
        return "", 204

    with app.app_context():
        extension.create_all()
        Trash(extension.engine).install()
        extension.session.add_all([Page(id=1), Page(id=2)])
        extension.session.commit()
    assert [app.test_client().delete("/1").status_code for _ in range(2)] == [204, 404]
    with app.app_context():
        assert (Page.query.count(), extension.paginate(select(Page), page=1, per_page=5, error_out=False).total) == (
            1,
            1,
        )
        Page.query.execution_options(only_deleted=True).one().restore(extension.session)
        assert Page.active(extension.session).count() == 2
        extension.session.remove()
        extension.engine.dispose()


@one_engine
def test_dataclasses(start):
    class Base(orm.MappedAsDataclass, orm.DeclarativeBase):
        pass

    class Page(SoftDelete, Base):
        __tablename__ = "page"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)

    with start(Base)() as session:
        session.add(page := Page(1))
        assert page.soft_delete(session).stamp == page.deleted_at
        assert Page.active(session).all() == []
