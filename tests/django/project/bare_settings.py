"""A project with no models, for cases that make their own tables."""

from settings import DATABASES, SECRET_KEY  # noqa: F401

INSTALLED_APPS = ["reprieve.django"]
