import reversion
from auditlog.registry import auditlog
from django.conf import settings
from django.db import models
from mptt.models import MPTTModel, TreeForeignKey
from ordered_model.models import OrderedModel
from polymorphic.models import PolymorphicModel
from simple_history.models import HistoricalRecords
from taggit.managers import TaggableManager
from treebeard.al_tree import AL_Node
from treebeard.mp_tree import MP_Node
from treebeard.ns_tree import NS_Node
from watson import search

if settings.WAY == "marked":
    from reprieve.django.models import SoftDeleteModel as Base
else:
    Base = models.Model
if settings.WAY == "plain":
    KEEP = models.DO_NOTHING
else:
    from reprieve.django import KEEP


class Named(Base):
    name = models.CharField(max_length=50)

    class Meta:
        abstract = True

    def __str__(self):
        return self.name


class Patient(Named):
    photo = models.FileField()
    tags = TaggableManager()
    history = HistoricalRecords()

    class TrashMeta:
        personal = ("name",)


class Visit(Named):
    patient = models.ForeignKey(Patient, models.CASCADE)
    history = HistoricalRecords()

    def __str__(self):
        return f"{self.name} of {self.patient}"


class Bill(Named):
    patient = models.ForeignKey(Patient, KEEP, db_constraint=False)
    history = HistoricalRecords()

    class TrashMeta:
        personal = ("name",)


class Diary(Named):
    history = HistoricalRecords(cascade_delete_history=True)


class Asset(PolymorphicModel, Named):
    owner = models.ForeignKey(Patient, models.CASCADE)


class Wheelchair(Asset):
    manual = models.FileField()


class Board(Named):
    pass


class Card(OrderedModel, Named):
    board = models.ForeignKey(Board, models.CASCADE)
    order_with_respect_to = "board"


class Step(Named):
    board = models.ForeignKey(Board, models.CASCADE)

    class Meta:
        order_with_respect_to = "board"


class Folder(MP_Node, Named):
    pass


class SortedFolder(MP_Node, Named):
    node_order_by = ("name",)


class Section(NS_Node, Named):
    pass


class SortedSection(NS_Node, Named):
    node_order_by = ("name",)


class Entry(AL_Node, Named):
    parent = models.ForeignKey("self", models.CASCADE, null=True)
    sib_order = models.PositiveIntegerField()


class Topic(MPTTModel, Named):
    parent = TreeForeignKey("self", models.CASCADE, null=True)


class SortedTopic(MPTTModel, Named):
    parent = TreeForeignKey("self", models.CASCADE, null=True)

    class MPTTMeta:
        order_insertion_by = ("name",)


auditlog.register(Bill)
for model in (Patient, Visit):
    auditlog.register(model, include_fields=["name", "photo", "patient"])
    reversion.register(model)
search.register(Patient)
