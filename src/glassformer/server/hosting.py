"""Listening, and the link that leads to the page."""

import secrets
import socket
from collections.abc import Callable

import uvicorn

from glassformer.errors import GlassformerError
from glassformer.lessons.markdown import Lessons
from glassformer.model import Model
from glassformer.server.app import create_app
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


def serve(models: dict[str, Model], lessons: Lessons, listener: socket.socket, announce: Callable[[str], None]) -> None:
    """Beyond this machine, the page needs the token in the link."""
    address, port = listener.getsockname()[:2]
    token = None if is_loopback(address) else secrets.token_urlsafe(12)
    name = socket.gethostname() if address in ("0.0.0.0", "::") else f"[{address}]" if ":" in address else address
    app = create_app(models, lessons, token)
    announce(f"http://{name}:{port}/" + (f"?token={token}" if token else ""))
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)).run([listener])
