HEFT = "heterogeneous_earliest_finish_time"
CPU = {"device": "CPU"}
NPU = {"device": "NPU", "emulate": {"unsupported_ops": ["add"]}}


def config(*models, **keys):
    """A short stream. A model is a name, or its entry."""
    entries = [{"graph": model} if isinstance(model, str) else model for model in models or ["add.tflite"]]
    return {
        "models": entries,
        "schedulers": [HEFT],
        "execution_mode": "stream",
        "running_time_ms": 60,
        **keys,
    }


def records(server, report):
    return server.http.get(f"/reports/{report['id']}/iterations?limit=100000").json()["items"]
