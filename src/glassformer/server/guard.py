"""Who may talk to the server."""

import secrets
from ipaddress import ip_address

from starlette.datastructures import Headers

from glassformer.server.refusal import Refusal


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_site(headers: Headers, any_host: bool) -> None:
    """Without a secret, only this machine's own names are served: another site could point its name at loopback."""
    host = headers.get("host", "")
    name = host if host.endswith("]") else host.rsplit(":", 1)[0]
    if not any_host and not is_loopback(name):
        raise Refusal("host", 403)
    if headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}"):
        raise Refusal("origin", 403)


def opens(given: str, secret: str | None) -> bool:
    return secret is None or secrets.compare_digest(given.encode(), secret.encode())
