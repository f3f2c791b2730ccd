import os

from app.graph import grid
from tests.support.server import problem


def test_pruning_keeps_reports_and_every_file_that_is_still_needed(new_server, database_url):
    server, sizes = new_server(database_url=database_url), iter(range(4, 100, 4))

    def sent(commit, **job):
        content = grid.doubling("float32", next(sizes))
        query = {"name": "net", "tag": ["branch=main", f"commit={commit}"], **job}
        return server.http.post("/jobs", params=query, files={"model": ("net.tflite", content)}).json()

    def prune(*flags):
        done = server.command("db", "prune", *flags)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def kept():
        return {path.name for path in server.stored_files()}

    old, baseline = (server.finished(sent(commit)["id"]) for commit in "ab")
    orphan = server.put("data.bin", b"first", "files")["sha256"]
    server.put("data.bin", b"second", "files")
    etag = server.http.get(f"/reports/{old['id']}").headers["etag"]
    with server.busy():
        queued = sent("c")
        for path in server.stored_files():
            os.utime(path, (0, 0))
        server.put("data.bin", b"fresh", "files")
        server.put("data.bin", b"second", "files")
        before, every = kept(), ("--older-than-days", "0", "--superseded")
        foreseen = prune(*every, "--ignore-tag", "commit", "--dry-run")
        assert ("would remove the raw samples of 2 jobs" in foreseen, "and 2 files" in foreseen) == (
            True,
            True,
        )
        assert (kept(), server.report(old["id"])) == (before, old)
        assert "of 2 jobs" in prune(*every)
        assert before - kept() == {orphan}
        assert "of 0 jobs" in prune(*every, "--ignore-tag", "commit")
        assert before - kept() == {orphan, old["files"][0]["sha256"]}
        server.http.post(f"/jobs/{queued['id']}/cancel")

    answer = server.http.get(f"/reports/{old['id']}", headers={"If-None-Match": etag})
    assert (answer.json()["pruned"], answer.json()["result"]["p50_ms"]) == (True, old["result"]["p50_ms"])
    assert not answer.json()["result"].get("iteration_ms")
    assert "prune" in problem(server.http.get(f"/reports/{old['id']}/iterations"), 409)
    compare = {"kind": "compare", "candidate": {"model": "add.tflite"}, "name": "net"}
    again = server.http.post("/jobs", json=compare | {"baseline": {"latest": {"tags": {"branch": "main"}}}})
    assert again.json()["job"]["baseline_report"] == baseline["id"]
    gone = server.http.post("/jobs", json=compare | {"baseline": {"report": old["id"]}})
    assert "upload it again" in problem(gone, 422)
