"""What a type checker should make of the public names. mypy checks this file; nothing runs it."""

from datetime import datetime
from typing import assert_type

from sqlalchemy import orm, select
from sqlalchemy.ext.asyncio import AsyncSession

from reprieve import Deletion, Plan, Restoration
from reprieve.sqlalchemy import SoftDelete, preview, restore


class Base(orm.DeclarativeBase):
    pass


class Order(SoftDelete, Base):
    __tablename__ = "orders"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)


def synchronous(session: orm.Session, order: Order) -> None:
    assert_type(order.deleted_at, datetime | None)
    assert_type(order.soft_delete(session, by=1, expect=preview(session, order)), Deletion)
    assert_type(order.restore(session), Restoration)
    assert_type(Order.active(session).all(), list[Order])
    session.scalars(select(Order).order_by(Order.deleted_at.desc()))


async def asynchronous(session: AsyncSession, order: Order) -> None:
    assert_type(await preview(session, order), Plan)
    assert_type(await restore(session, await order.soft_delete(session)), Restoration)
    assert_type((await Order.active(session)).one(), Order)
