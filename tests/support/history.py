"""Short ways to make reports, and to ask which of them count."""


def imported(server, name, time_ms=1, **query):
    """A finished report that takes no time to make."""
    answer = server.http.post("/imports", params={"name": name, **query}, json={"iteration_ms": [time_ms]})
    return answer.raise_for_status().json()


def recorded(server, name, model="add.tflite", **fields):
    return server.run(model=model, name=name, iterations=3, tags={"branch": "main"}, **fields)


def compared(server, name, baseline=None, **fields):
    """The answer to a comparison, which is cancelled, since its baseline is chosen at submission."""
    baseline = baseline or {"latest": {"tags": {"branch": "main"}}}
    answer = server.http.post(
        "/jobs", json={"name": name, "baseline": baseline, "candidate": "add.tflite", **fields}
    )
    if answer.is_success:
        server.http.post(f"/jobs/{answer.json()['id']}/cancel")
    return answer


def baseline_of(server, name):
    return compared(server, name).raise_for_status().json()["job"]["baseline_report"]


def points_of(server, name):
    series = server.http.get("/history", params={"name": name}).json()["series"]
    return [point["report"] for each in series for point in each["points"]]


def rerun(server, report):
    return server.http.post(f"/reports/{report['id']}/rerun?wait=90").raise_for_status().json()
