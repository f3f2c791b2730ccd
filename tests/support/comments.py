"""A stand-in on loopback for the comments of GitHub's pull request 7, and the notes of GitLab's merge request 7."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

TOKEN = "for-comments"
_BOT = {"id": 1, "login": "github-actions[bot]"}
_PERSON = {"id": 2, "login": "person"}
_LISTS = "/repos/team/app/issues/7/comments", "/projects/3/merge_requests/7/notes"
_EDITS = {
    "PATCH": r"/repos/team/app/issues/comments/(\d+)",
    "PUT": r"/projects/3/merge_requests/7/notes/(\d+)",
}


class Comments(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.all = f"http://127.0.0.1:{self.server_port}", []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def add(self, body, by_bot):
        author = _BOT if by_bot else _PERSON
        self.all.append({"id": 3_000_000_000 + len(self.all), "body": body, "user": author, "author": author})
        return self.all[-1]

    def bodies(self):
        return [each["body"] for each in self.all]


class _Handler(BaseHTTPRequestHandler):
    def _answer(self):
        address, comments = urlsplit(self.path), self.server
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {}
        if self.command == "GET" and address.path == "/user":
            return 200, _BOT
        if self.command == "GET" and address.path in _LISTS:
            query = {key: int(value) for key, (value,) in parse_qs(address.query).items()}
            size = min(query.get("per_page", 30), 100)
            return 200, comments.all[size * (query.get("page", 1) - 1) :][:size]
        if self.command == "GET" or self.headers["Content-Type"] != "application/json":
            return 404, {}
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["body"]
        if self.command == "POST":
            return (201, comments.add(body, by_bot=True)) if address.path in _LISTS else (404, {})
        found = re.fullmatch(_EDITS[self.command], address.path)
        for each in comments.all:
            if found and each["id"] == int(found[1]):
                each["body"] = body
                return 200, each
        return 404, {}

    def do_GET(self):
        status, answer = self._answer()
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_PATCH = do_PUT = do_GET

    def log_message(self, *_):
        pass
