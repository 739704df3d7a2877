"""What stands before every route: who may ask, how many at once, and the one shape of an error."""

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from glassformer.server.api.errors import ApiError, as_api_error
from glassformer.server.guard import check_site, opens

MOST_REQUESTS = 64  # at work or waiting


class Gate:
    """Middleware."""

    def __init__(self, app: ASGIApp, key: str | None) -> None:
        self._app, self._key, self._inside = app, key, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        self._inside += 1
        try:
            self._check(Headers(scope=scope))
            await self._app(scope, receive, send)
        except Exception as error:
            await refused(as_api_error(error))(scope, receive, send)
        finally:
            self._inside -= 1

    def _check(self, headers: Headers) -> None:
        check_site(headers, any_host=self._key is not None)
        if not opens(headers.get("authorization", "").partition(" ")[2], self._key):
            raise ApiError("The key is missing or wrong. Send Authorization: Bearer KEY.", 401, "invalid_api_key")
        if self._inside > MOST_REQUESTS:
            raise ApiError(f"{MOST_REQUESTS} requests are waiting already. Try again.", 429, "rate_limit_exceeded")


def refused(error: ApiError) -> Response:
    return JSONResponse(error.body, error.status, {"Retry-After": "1"} if error.status == 429 else None)
