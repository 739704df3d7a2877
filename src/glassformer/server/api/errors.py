"""Errors, in the shape and with the codes that OpenAI's clients know."""

from typing import Any

from pydantic import ValidationError

from glassformer.errors import GlassformerError, TooLong, is_out_of_memory, log, what_did_not_fit
from glassformer.server.refusal import Refusal

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ApiError(GlassformerError):
    def __init__(self, message: str, status: int = 400, code: str | None = None, field: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.field = status, code, field

    @property
    def body(self) -> dict[str, Any]:
        kind = _TYPES.get(self.status, "server_error" if self.status >= 500 else "invalid_request_error")
        return {"error": {"message": str(self), "type": kind, "param": self.field, "code": self.code}}


def as_api_error(error: Exception) -> ApiError:
    if is_out_of_memory(error):
        cause = what_did_not_fit(error, "this request")
        log.warning("%s Serve a smaller model, or give a lower --precision.", cause)
        return ApiError(f"{cause} Send shorter texts, or fewer at once.", 503, "out_of_memory")
    match error:
        case ApiError():
            return error
        case ValidationError():
            return _invalid(error)
        case Refusal():
            return ApiError(str(error), error.status, error.code)
        case GlassformerError():
            return ApiError(str(error), code="context_length_exceeded" if isinstance(error, TooLong) else None)
    log.error("A request failed.", exc_info=error)
    return ApiError("The server failed on this request. Its terminal says why.", 500)


def _invalid(error: ValidationError) -> ApiError:
    # Where a field may take several shapes, the one that was read furthest is what was meant.
    fault = max(error.errors(), key=lambda fault: len(fault["loc"]))
    parts = (str(part) for part in fault["loc"])
    field = ".".join(part for part in parts if "[" not in part and part != "str") or None  # not the names of types
    if fault["type"] == "extra_forbidden":
        return ApiError(f"{field} is not implemented. Leave it out.", code="unsupported_parameter", field=field)
    return ApiError(f"{field or 'The body'}: {fault['msg']}.", code="invalid_value", field=field)
