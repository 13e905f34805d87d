"""Serves the routes from threads of their own."""

import socket
import threading

from flask import Flask
from waitress.server import create_server

from sentinel.errors import UserError
from sentinel.serve.settings import HttpSettings


def bind(settings: HttpSettings) -> socket.socket:
    host, port = settings.address
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise UserError(f"cannot serve HTTP on {settings.listen}: {cause}; choose another with --listen") from None


def serve_in_background(app: Flask, listener: socket.socket) -> threading.Thread:
    server = create_server(app, sockets=[listener], ident="sentinel", asyncore_use_poll=True)
    thread = threading.Thread(target=server.run, name="http", daemon=True)
    thread.start()
    return thread
