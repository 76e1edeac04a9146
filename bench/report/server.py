"""Serve optuna-dashboard on this machine alone."""

import errno
from collections.abc import Callable
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

import optuna_dashboard
from optuna.artifacts import FileSystemArtifactStore

from bench.core.errors import InputError
from bench.store.history import Store

HOST = "127.0.0.1"  # the dashboard has no login and can delete studies


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class _QuietHandler(WSGIRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """The page polls, which would fill the terminal."""


def serve(store: Store, port: int, announce: Callable[[str], None]) -> None:
    application = optuna_dashboard.wsgi(store.optuna, artifact_store=FileSystemArtifactStore(store.project.artifacts))
    try:
        server = make_server(HOST, port, application, _Server, _QuietHandler)
    except OSError as error:
        reason = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be opened ({error.strerror})"
        raise InputError(f"Port {port} {reason}. Choose another with --port.") from None
    with server:
        announce(f"http://{HOST}:{server.server_port}/")
        server.serve_forever()
