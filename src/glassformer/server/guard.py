"""Who may talk to the server, and how much they may send."""

import secrets
from dataclasses import dataclass
from ipaddress import ip_address

from starlette.datastructures import Headers

from glassformer.server.limits import Refusal, check_limit


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Guard:
    """With no token, only this machine's own names are served: another site could point its name at loopback."""

    token: str | None

    def check(self, headers: Headers, is_for_data: bool) -> None:
        host = headers.get("host", "")
        name = host if host.endswith("]") else host.rsplit(":", 1)[0]
        if self.token is None and not is_loopback(name):
            raise Refusal("host", 403)
        if headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}"):
            raise Refusal("origin", 403)
        if not is_for_data:
            return
        given = headers.get("x-glassformer-token", "")
        if self.token is not None and not secrets.compare_digest(given.encode(), self.token.encode()):
            raise Refusal("token", 403)
        if "transfer-encoding" in headers:  # its size is not known beforehand
            raise Refusal("body", 411)
        check_limit("body", int(headers.get("content-length", 0)))
