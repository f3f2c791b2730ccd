"""How a check and its files get into a job: by flags, a job file, a form and the client."""

import hashlib
import json

import numpy as np
import pytest

import benchd
from app.cli import flags
from app.cli.jobfiles import collect
from tests.support import awkward, classifiers
from tests.support.server import problem


def ref(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The reference has the same file name as the checked model."""
    inputs, labels = classifiers.labelled()
    for path, content in {
        "main/model.tflite": classifiers.tflite(),
        "pr/model.tflite": classifiers.int8(),
        "data/val.npz": classifiers.npz(x=inputs, labels=labels),
    }.items():
        (tmp_path / path).parent.mkdir()
        (tmp_path / path).write_bytes(content)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def collected(folder, *arguments, job=None, **given):
    if job is not None:
        (folder / "job.json").write_text(json.dumps(job))
        arguments = ("job.json", *arguments)
    (fields,) = flags.job_fields({"pool": None, **given})
    (local,) = collect([folder / each for each in arguments], fields)
    return local.job, {
        ref.field: str(path.resolve().relative_to(folder)) for ref, path in local.files.items()
    }


@pytest.mark.parametrize(
    "check", [{}, True, False, {"reference": {"model": "other", "threads": 4}, "samples": 9}]
)
def test_flags_override_any_form_of_a_job_files_check(folder, check):
    given = {"reference": "main/model.tflite", "dataset": "data/val.npz", "samples": 5, "locate": True}
    job, files = collected(folder, "pr/model.tflite", job={"check": check}, **given)
    assert (job.check.samples, job.check.locate, job.reference.threads) == (5, True, 1)
    assert files == {
        "model": "pr/model.tflite",
        "check.dataset": "data/val.npz",
        "check.reference.model": "main/model.tflite",
    }


def test_a_job_file_keeps_its_check_unless_a_flag_turns_it_off(folder):
    assert collected(folder, "pr/model.tflite", job={"check": False})[0].check is False
    job = {"check": {"dataset": "data/val.npz"}}
    assert collected(folder, "pr/model.tflite", job=job, locate=False)[0].check.dataset == "data/val.npz"
    assert collected(folder, "pr/model.tflite", job=job, no_check=True)[0].check is False


@pytest.mark.parametrize("given", [{"dataset": "x"}, {"reference": "x"}, {"samples": 0}, {"locate": True}])
def test_no_check_excludes_each_other_flag(given):
    with pytest.raises(benchd.InvalidJobError, match=f"--no-check and --{min(given)} exclude each other"):
        flags.job_fields({"pool": None, "no_check": True, **given})


def test_a_flags_file_under_an_unknown_users_home_is_missing():
    with pytest.raises(benchd.InvalidJobError, match="--dataset: there is no file"):
        flags.local_file("--dataset", "~no-such-user/val.npz")


def test_the_checked_model_is_never_found_in_place_of_its_reference(folder):
    job = {"model": "model.tflite", "check": {"reference": "main/model.tflite"}}
    assert collected(folder, "pr/model.tflite", job=job)[1] == {
        "model": "pr/model.tflite",
        "check.reference.model": "main/model.tflite",
    }
    (folder / "main/model.tflite").unlink()
    with pytest.raises(benchd.InvalidJobError, match=r"check\.reference\.model: there is no file"):
        collected(folder, "pr/model.tflite", job=job)


def test_the_reference_can_be_one_of_a_sweeps_models(folder):
    models = "main/model.tflite", "pr/model.tflite"
    _, files = collected(folder, *models, reference=models[0], sweep=["threads=1"])
    assert list(files.values()) == [*models, models[0]]


def test_in_a_comparison_the_flags_are_the_candidates(folder):
    job, _ = collected(
        folder, job={"baseline": "main/model.tflite", "candidate": "pr/model.tflite"}, samples=3
    )
    assert (job.baseline.check.samples, job.candidate.check.samples) == (None, 3)


def test_the_command_uploads_a_reference_and_a_dataset(shop, folder):
    check = "--dataset", folder / "data/val.npz", "--samples", 50, "--json", "--server", shop.url
    old, new = folder / "main/model.tflite", folder / "pr/model.tflite"
    alone = json.loads(shop.command("run", new, "--reference", old, "--iterations", 1, *check).stdout)
    gate = json.loads(shop.command("compare", old, new, "--max-time-s", 0.001, *check).stdout)
    assert alone["job"]["check"]["reference"]["model"] == ref(old.read_bytes())
    quality = alone["result"]["quality"]
    assert (quality["samples"], quality["identical"], quality["accuracy"] > 0.5) == (50, False, True)
    assert (gate["result"]["candidate"]["quality"], "check" in gate["job"]["baseline"]) == (quality, False)


@pytest.mark.slow
def test_a_references_own_files_are_uploaded_with_no_server(new_server):
    server, (model, weights) = new_server(start=False), awkward.onnx_with_external_data()
    for name, content in (("old", weights), ("new", (2 * np.frombuffer(weights, np.float32)).tobytes())):
        (server.folder / name).mkdir()
        (server.folder / name / "net.onnx").write_bytes(model)
        (server.folder / name / "net.onnx_data").write_bytes(content)
    np.save(server.folder / "old/mask.npy", np.ones((1, 1), np.int64))
    reference = {"model": "old/net.onnx", "inputs": {"attention_mask": {"file": "old/mask.npy"}}}
    job = {"model": "new/net.onnx", "iterations": 1, "check": {"reference": reference}}
    (server.folder / "job.json").write_text(json.dumps(job))
    done = server.command("run", "job.json", "--json")
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["job"]["check"]["reference"]["inputs"]["attention_mask"]["file"].startswith("sha256:")
    assert report["result"]["quality"]["max_abs_error"] == 1


def posted(server, job, **files):
    parts = {field: ("same_name", content) for field, content in files.items()}
    return server.http.post("/jobs?wait=90", data={"job": json.dumps(job)}, files=parts)


def test_a_forms_fields_named_reference_and_dataset_fill_the_check(shop, folder):
    old, new, dataset = classifiers.tflite(), classifiers.int8(), (folder / "data/val.npz").read_bytes()
    report = posted(shop, {"iterations": 1}, model=new, reference=old, dataset=dataset).json()
    check = report["job"]["check"]
    assert (check["reference"]["model"], check["dataset"], report["passed"]) == (ref(old), ref(dataset), True)
    job = posted(shop, {"max_time_s": 0.001}, baseline=old, candidate=new, dataset=dataset).json()["job"]
    assert (job["candidate"]["check"]["dataset"], "check" in job["baseline"]) == (ref(dataset), False)


def test_such_a_field_keeps_any_other_use_and_is_never_dropped_in_silence(shop):
    old, new = classifiers.tflite(), classifiers.int8()
    assert "check" not in posted(shop, {"model": "reference", "iterations": 1}, reference=old).json()["job"]
    assert "turns `check` off" in problem(posted(shop, {"check": False}, model=new, reference=old), 422)
    other = {"check": {"reference": "float.onnx"}}
    assert "names another reference" in problem(posted(shop, other, model=new, reference=old), 422)


def test_a_reference_that_was_not_sent_does_not_come_to_the_checked_model(shop):
    job = {"check": {"reference": "main/same_name"}, "budgets": {"cosine": 0.99}}
    assert "both come to one file" in problem(posted(shop, job, model=classifiers.int8()), 422)


def test_the_client_sends_a_check_and_reads_its_quality(shop, folder):
    with benchd.Client(shop.url) as client:
        dataset = client.upload_file(folder / "data/val.npz")
        check = benchd.Check(reference="float.onnx", dataset=f"sha256:{dataset.sha256}", samples=7)
        checked, unchecked = (
            client.run(benchd.LatencyJob(model="int8.tflite", iterations=1, check=each)).result
            for each in (check, False)
        )
    assert (checked.quality.reference, checked.quality.samples, unchecked.quality) == ("float.onnx", 7, None)
