"""`POST /assess` and `GET /health`, for programs. An upload is only ever in memory."""

from collections.abc import AsyncGenerator
from http import HTTPStatus
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from fairdisco_hub import __version__, limits
from fairdisco_hub.app.served_model import ServedModel, UnreadableError
from fairdisco_hub.app.uploads import Upload
from fairdisco_hub.errors import FairDiscoError, unknown

_PARAMETERS = ("sensitivity", "skin_type")
_MOST_FILES = 64
_HOW = "Send a photograph as the request's body, or as a file in a form."


class TooLargeError(FairDiscoError):
    """A request is over the limit for an upload."""


class _ParserInMemory(MultiPartParser):
    spool_max_size = 0  # With no size, a spooled file never moves to the disk.


_STATUS_OF_ERROR = {
    TooLargeError: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    UnreadableError: HTTPStatus.UNSUPPORTED_MEDIA_TYPE,
}


def list_routes(served: ServedModel | None) -> list[Route]:
    async def report_health(_: Request) -> JSONResponse:
        return JSONResponse({"status": "ok", "version": __version__, "model": served and served.name})

    async def assess(request: Request) -> JSONResponse:
        if served is None:
            reason = "This app has no model. Start it with `fairdisco app MODEL`."
            return JSONResponse({"error": reason}, HTTPStatus.NOT_FOUND)
        try:
            sent = await _receive_uploads(request, request.app.get_blocks().max_file_size)
            options = _read_parameters(request, served)
            return JSONResponse([await run_in_threadpool(_assess, served, one, options) for one in sent])
        except FairDiscoError as error:
            status = _STATUS_OF_ERROR.get(type(error), HTTPStatus.BAD_REQUEST)
            return JSONResponse({"error": str(error)}, status)

    return [Route("/health", report_health), Route("/assess", assess, methods=["POST"])]


def _assess(served: ServedModel, upload: Upload, options: dict[str, Any]) -> dict[str, Any]:
    return {"image": upload.name, **served.assess(served.frame(upload), **options)}


def _read_parameters(request: Request, served: ServedModel) -> dict[str, Any]:
    given: dict[str, Any] = dict(request.query_params)
    for name in given.keys() - _PARAMETERS:
        raise unknown("parameter", name, _PARAMETERS)
    if served.model.needs_group and "skin_type" not in given:
        raise FairDiscoError("This model needs the skin type. Add it to the address, as in ?skin_type=3.")
    if "sensitivity" in given:
        offered = {f"{value:g}": value for value in served.sensitivities}
        try:
            given["sensitivity"] = offered[f"{float(given['sensitivity']):g}"]
        except (KeyError, ValueError):
            raise FairDiscoError(
                f"This model has no thresholds for the sensitivity {given['sensitivity']!r}. Leave it out"
                + (f", or choose from: {', '.join(offered)}." if offered else ".")
            ) from None
    return given


async def _receive_uploads(request: Request, limit: int) -> list[Upload]:
    chunks = _stream_up_to(request, limit)
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        if not (contents := b"".join([chunk async for chunk in chunks])):
            raise FairDiscoError(f"The request is empty. {_HOW}")
        return [Upload("upload", contents)]
    try:
        form = await _ParserInMemory(request.headers, chunks, max_files=_MOST_FILES).parse()
    except MultiPartException as error:
        raise FairDiscoError(f"The form cannot be read. {error.message} {_HOW}") from error
    try:
        files = [part for _, part in form.multi_items() if isinstance(part, UploadFile)]
        if not files or len(files) < len(form.multi_items()):
            raise FairDiscoError(
                "The form must hold only files. Options go in the address, as in ?sensitivity=0.9."
            )
        return [Upload(file.filename or "upload", file.file.read()) for file in files]
    finally:
        await form.close()


async def _stream_up_to(request: Request, limit: int) -> AsyncGenerator[bytes, None]:
    refusal = f"The upload is over {limit / limits.MEBIBYTE:.3g} MiB, which is the limit. Make it smaller."
    if int(request.headers.get("content-length", 0)) > limit:
        raise TooLargeError(refusal)
    received = 0
    try:
        async for chunk in request.stream():
            if (received := received + len(chunk)) > limit:
                raise TooLargeError(refusal)
            yield chunk
    except ClientDisconnect as error:
        raise FairDiscoError("The upload was cut short. Send it again.") from error
