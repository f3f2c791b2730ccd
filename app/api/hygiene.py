"""The checks and headers that apply to every request and answer."""

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.pages import is_static
from app.api.problems import problem


class Hygiene:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        may_be_cached = is_static(scope["path"].removeprefix(scope["root_path"]))

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                # Logs and files hold users' text, which a browser must not take for a page or a script.
                headers["X-Content-Type-Options"] = "nosniff"
                if not may_be_cached:
                    # With `no-cache` a browser keeps the answer, and gives it out after sign-out.
                    headers["Cache-Control"] = "no-store"
            await send(message)

        # PostgreSQL fails on a NUL even in a look-up.
        if "\0" in scope["path"] or b"%00" in scope["query_string"]:
            refusal = problem(422, "invalid_parameter", "the address holds a NUL character (%00); remove it")
            return await refusal(scope, receive, send_with_headers)
        await self._app(scope, receive, send_with_headers)
