"""The console and its JSON API: `serve` it on this machine, or mount `create_app` in an ASGI application."""

from importlib.util import find_spec

from reprieve.errors import MissingExtra

if not all(map(find_spec, ("fastapi", "jinja2", "uvicorn", "python_multipart", "babel"))):
    raise MissingExtra("web")

from reprieve.web.access import UNSCOPED, Action, Grant
from reprieve.web.app import create_app
from reprieve.web.server import serve

__all__ = ["UNSCOPED", "Action", "Grant", "create_app", "serve"]
