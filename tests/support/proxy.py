"""A loopback proxy that delays and counts round trips."""

import queue
import socket
import threading
import time
from contextlib import contextmanager, suppress

import sqlalchemy as sa

from tests.support.database import Database


class Proxy:
    """Passes loopback connections on to a server, and holds back all that clients send by `delay` seconds.

    Nothing waits behind what was sent before it, as on a long cable. `trips` counts the times that a client has sent
    something after hearing from the server.
    """

    def __init__(self, address, delay):
        self.address, self.delay, self.trips = address, delay, 0
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.sockets = [self.listener]

    def __enter__(self):
        _in_background(self._accept)
        return self

    def __exit__(self, *_):
        for each in self.sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        while True:
            client, _ = self.listener.accept()
            server, held, answered = socket.create_connection(self.address), queue.SimpleQueue(), threading.Event()
            self.sockets += [client, server]
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            _in_background(self._hold, client, held, answered)
            _in_background(self._release, held, server)
            _in_background(self._answer, server, client, answered)

    def _hold(self, client, held, answered):
        try:
            while data := client.recv(1 << 16):
                held.put((time.perf_counter() + self.delay, data))
                self.trips += answered.is_set()
                answered.clear()
        finally:
            held.put(None)

    def _release(self, held, server):
        for due, data in iter(held.get, None):
            time.sleep(max(due - time.perf_counter(), 0))
            server.sendall(data)
        server.shutdown(socket.SHUT_RDWR)

    def _answer(self, server, client, answered):
        while data := server.recv(1 << 16):
            answered.set()
            client.sendall(data)
        client.shutdown(socket.SHUT_RDWR)


def _in_background(work, *arguments):
    def run():
        with suppress(OSError):  # The connection has been closed.
            work(*arguments)

    threading.Thread(target=run, daemon=True).start()


@contextmanager
def distant(db, delay):
    """Yield a database as it is from behind a `Proxy`, which is its `proxy`."""
    url = sa.make_url(db.url)
    with Proxy((url.host, url.port), delay) as proxy:
        far = Database(db.kind, url.set(host="127.0.0.1", port=proxy.port).render_as_string(hide_password=False))
        far.proxy = proxy
        try:
            yield far
        finally:
            far.engine.dispose()
