"""Listening, and the address that leads here."""

import secrets
import socket

import uvicorn
from starlette.types import ASGIApp

from glassformer.errors import GlassformerError
from glassformer.server.guard import is_loopback


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, UnicodeError, TypeError) as error:
        raise GlassformerError(
            f"Cannot listen on {host}, port {port}: {error}. Choose another --port or --host."
        ) from error
    # Connections inherit this. Without it a short reply waits 40 ms, and asyncio sets it only on sockets of its own.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def secret_for(listener: socket.socket) -> str | None:
    """Beyond this machine, a client needs one."""
    return None if is_loopback(listener.getsockname()[0]) else secrets.token_urlsafe(18)


def link_to(listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    name = socket.gethostname() if address in ("0.0.0.0", "::") else f"[{address}]" if ":" in address else address
    return f"http://{name}:{port}/"


def run(app: ASGIApp, listener: socket.socket) -> None:
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)).run([listener])
