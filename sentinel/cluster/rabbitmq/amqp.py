"""Connections by AMQP, which declares exchanges and carries requests between workers."""

import logging
import random
import socket

import pika
from pika.credentials import ExternalCredentials, PlainCredentials
from pika.exceptions import AMQPError

from sentinel.cluster.rabbitmq.errors import UnavailableError, explain_failure
from sentinel.cluster.settings import ClusterSettings
from sentinel.common.errors import UserError

_HEARTBEAT = 3  # seconds
_PATIENCE = 5
FAILURES = (AMQPError, OSError)

logging.getLogger("pika").setLevel(logging.CRITICAL)  # it logs with a traceback what it also raises


class RefusedError(UserError):
    """The login or the virtual host is wrong."""


def connect(settings: ClusterSettings) -> pika.Connection:
    """To any node that answers."""
    problem = ""
    login = ExternalCredentials() if settings.logs_in_by_certificate else PlainCredentials(*settings.credentials)
    for host, port, _ in random.sample(settings.nodes, len(settings.nodes)):
        parameters = pika.ConnectionParameters(
            host,
            port,
            settings.virtual_host,
            login,
            heartbeat=_HEARTBEAT,
            socket_timeout=_HEARTBEAT,
            ssl_options=pika.SSLOptions(settings.tls_context(), host) if settings.uses_tls else None,
            client_properties={"connection_name": settings.name},
        )
        try:
            return pika.Connection(parameters, timeout=_PATIENCE)
        except Exception as error:  # pika wraps the cause in several unrelated types
            cause = _root_cause(error)
            if "ACCESS_REFUSED" in repr(cause):
                advice = "see cluster.username and cluster.password_file"
                raise RefusedError(f"RabbitMQ at {host}:{port} refused the login; {advice}") from None
            if "NOT_ALLOWED" in repr(cause):
                vhost = settings.virtual_host
                raise RefusedError(f"RabbitMQ at {host}:{port} has no virtual host {vhost!r} for this user") from None
            problem = explain_failure(host, port, cause)
    raise UnavailableError(problem)


def all_nodes_listen(settings: ClusterSettings) -> bool:
    try:
        for host, port, _ in settings.nodes:
            socket.create_connection((host, port), _HEARTBEAT).close()
    except OSError:
        return False
    return True


def _root_cause(error: BaseException) -> BaseException:
    inner = [*getattr(error, "exceptions", ()), getattr(error, "exception", None), *error.args]
    return next((_root_cause(each) for each in inner if isinstance(each, BaseException)), error)
