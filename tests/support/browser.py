"""Headless Chromium from PATH, and an ASGI application on a loopback port for it to visit."""

import os
import socket
import threading
from contextlib import contextmanager

import pytest
import tenacity
import uvicorn
from playwright.sync_api import sync_playwright

from tests.support.servers import NotInstalled, find_program


@contextmanager
def chromium():
    try:
        program = find_program("chromium", "chromium-browser", "google-chrome")
    except NotInstalled as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"The console is not tested in a browser: {error}.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@contextmanager
def serving(app):
    """Run `app` in a thread, and yield its address."""
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            started = tenacity.retry_if_not_result(bool)
            tenacity.Retrying(retry=started, stop=tenacity.stop_after_delay(30), wait=tenacity.wait_fixed(0.02))(
                lambda: server.started
            )
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
