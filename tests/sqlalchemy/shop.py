"""Models that have one of everything, and rows for them. The foreign keys carry the same rules as the relationships."""

import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.ext.associationproxy import association_proxy
from sqlalchemy.orm import Mapped, mapped_column, relationship

from reprieve.sqlalchemy import SoftDelete


class Base(orm.DeclarativeBase):
    type_annotation_map = {str: sa.String(40)}  # noqa: RUF012

    def __repr__(self):
        return f"{type(self).__name__}{sa.inspect(self).identity}"


def refers_to(column, action="CASCADE"):
    return sa.ForeignKey(column, ondelete=action)


order_tags = sa.Table(
    "order_tags",
    Base.metadata,
    sa.Column("order_id", refers_to("orders.id")),
    sa.Column("tag_id", refers_to("tags.id")),
)


class User(SoftDelete, Base):
    __tablename__ = "users"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    boss_id: Mapped[int | None] = mapped_column(refers_to("users.id", "SET NULL"))
    boss: Mapped["User | None"] = relationship(remote_side=id, back_populates="staff")
    staff: Mapped[list["User"]] = relationship(back_populates="boss", order_by=id)
    orders: Mapped[list["Order"]] = relationship(
        back_populates="user", cascade="all, delete-orphan", order_by="Order.id"
    )
    order_query: orm.DynamicMapped["Order"] = relationship(viewonly=True)
    order_log: orm.WriteOnlyMapped["Order"] = relationship(viewonly=True)
    projects: Mapped[list["Project"]] = relationship(secondary="members", back_populates="users", order_by="Project.id")
    totals = association_proxy("orders", "total")


class Order(SoftDelete, Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    user_id: Mapped[int] = mapped_column(refers_to("users.id"))
    total: Mapped[int] = mapped_column(default=0)
    user: Mapped[User] = relationship(back_populates="orders")
    lines: Mapped[list["Line"]] = relationship(back_populates="order", cascade="all, delete-orphan", order_by="Line.id")
    notes: Mapped[list["Note"]] = relationship(cascade="all, delete-orphan", order_by="Note.id")
    tags: Mapped[list["Tag"]] = relationship(secondary=order_tags, back_populates="orders", order_by="Tag.id")


User.order_count = orm.column_property(
    sa.select(sa.func.count(Order.id)).where(Order.user_id == User.id).correlate_except(Order).scalar_subquery(),
    deferred=True,
)


class Line(SoftDelete, Base):
    __tablename__ = "lines"
    id: Mapped[int] = mapped_column(primary_key=True)
    order_id: Mapped[int] = mapped_column(refers_to("orders.id"))
    order: Mapped[Order] = relationship(back_populates="lines")


class Note(Base):
    __tablename__ = "notes"
    id: Mapped[int] = mapped_column(primary_key=True)
    order_id: Mapped[int] = mapped_column(refers_to("orders.id"))
    text: Mapped[str] = mapped_column(default="")


class Tag(SoftDelete, Base):
    __tablename__ = "tags"
    id: Mapped[int] = mapped_column(primary_key=True)
    orders: Mapped[list[Order]] = relationship(secondary=order_tags, back_populates="tags", order_by=Order.id)


class Project(SoftDelete, Base):
    __tablename__ = "projects"
    id: Mapped[int] = mapped_column(primary_key=True)
    users: Mapped[list[User]] = relationship(secondary="members", back_populates="projects", order_by=User.id)


class Member(SoftDelete, Base):
    __tablename__ = "members"
    __table_args__ = (sa.UniqueConstraint("user_id", "project_id", name="one_membership"),)
    id: Mapped[int] = mapped_column(primary_key=True)
    user_id: Mapped[int] = mapped_column(refers_to("users.id"))
    project_id: Mapped[int] = mapped_column(refers_to("projects.id"))
    role: Mapped[str | None]


class Place(SoftDelete, Base):
    __tablename__ = "places"
    __mapper_args__ = {"polymorphic_on": "kind", "polymorphic_identity": "place"}  # noqa: RUF012
    id: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[str]
    name: Mapped[str] = mapped_column(default="")
    owner_id: Mapped[int | None] = mapped_column(refers_to("users.id"))
    owner: Mapped[User | None] = relationship(backref=orm.backref("places", cascade="all", order_by=id))


class Restaurant(Place):
    __tablename__ = "restaurants"
    __mapper_args__ = {"polymorphic_identity": "restaurant"}  # noqa: RUF012
    id: Mapped[int] = mapped_column(refers_to("places.id"), primary_key=True)
    stars: Mapped[int] = mapped_column(default=0)


class Pizzeria(Restaurant):
    __tablename__ = "pizzerias"
    __mapper_args__ = {"polymorphic_identity": "pizzeria"}  # noqa: RUF012
    id: Mapped[int] = mapped_column(refers_to("restaurants.id"), primary_key=True)


class Park(Place):
    __mapper_args__ = {"polymorphic_identity": "park"}  # noqa: RUF012


class Maker(SoftDelete, Base):
    __tablename__ = "makers"
    id: Mapped[int] = mapped_column(primary_key=True)


class Car(SoftDelete, Base):
    """Its maker can be deleted from under it, since there is no foreign key."""

    __tablename__ = "cars"
    id: Mapped[int] = mapped_column(primary_key=True)
    maker_id: Mapped[int]
    maker: Mapped[Maker | None] = relationship(primaryjoin="foreign(Car.maker_id) == Maker.id")


def fill(engine):
    """Users 1 to 5. Users 1 to 4 have orders 11 to 13, 21 to 23 and so on, and order 11 has lines 111 and 112."""
    with orm.Session(engine) as session:
        tags, projects = [Tag(id=n) for n in (1, 2, 3)], [Project(id=n) for n in (1, 2, 3)]
        users = [User(id=n, name=f"u{n}") for n in range(1, 6)]
        for user in users[:4]:
            for n in (1, 2, 3):
                key = user.id * 10 + n
                lines = [Line(id=key * 10 + m) for m in (1, 2)]
                user.orders.append(Order(id=key, total=key, lines=lines, notes=[Note(id=key)], tags=tags[:n]))
        users[1].boss, users[2].boss, users[3].boss = users[0], users[1], users[0]
        session.add_all(
            [*users, *projects, *(Maker(id=n) for n in (1, 2)), *(Car(id=n, maker_id=n) for n in (1, 2, 3))]
        )
        session.flush()
        session.add_all(Member(id=u * 10 + p, user_id=u, project_id=p) for u in (1, 2, 3) for p in (1, 2, 3))
        kinds = (Place, Restaurant, Pizzeria, Park)
        session.add_all(kinds[n % 4](id=n, name=f"p{n}", owner_id=(n - 1) // 4 + 1) for n in range(1, 13))
        session.commit()
