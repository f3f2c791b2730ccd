"""A streamed answer that a client cannot mistake for complete if it breaks off."""

import logging

from fastapi.responses import StreamingResponse
from starlette.types import Send

from app.errors import ServiceError

logger = logging.getLogger(__name__)


class Download(StreamingResponse):
    async def stream_response(self, send: Send) -> None:
        """After a fault the body is left unfinished, so the connection breaks and the client reports an error.

        Over HTTP/1.0, which nginx speaks by default, a broken connection looks like the end. So the last line also
        gives the cause, and makes JSON invalid.
        """
        try:
            await super().stream_response(send)
        except ServiceError as error:
            logger.warning("a download broke off: %s", error)
            line = f"\nbenchd: this download is incomplete: {error}\n"
            await send({"type": "http.response.body", "body": line.encode(), "more_body": True})
