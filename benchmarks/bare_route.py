"""A FastAPI route that returns a file's bytes, with nothing of benchd in it: bare_route.py FILE PORT"""

import sys
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Response


def main(path: str, port: str) -> None:
    app, body = FastAPI(), Path(path).read_bytes()

    @app.get("/reports/{id}")
    async def report(id: str) -> Response:
        return Response(body, media_type="application/json")

    uvicorn.run(app, port=int(port), access_log=False, log_level="warning")


if __name__ == "__main__":
    main(*sys.argv[1:])
