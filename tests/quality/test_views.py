"""Quality in the command's text, in the exports and in history."""

import csv
import json
import re
from xml.etree import ElementTree

import pytest

from app.analysis.history import history
from app.cli.views import render
from app.formats import EXPORTS
from app.formats.numbers import budget_value, in_unit
from benchd import Check, Report, Verdict
from benchd.quality import Divergence
from benchd.reports import BudgetCheck, ReportFormat

FORMATS = "markdown", "junit", "csv", "bencher", "github-action-benchmark"
MODELS = ["float.tflite", "int8.tflite", "ruined.tflite", "nan.tflite"]


def export(report, format):
    return EXPORTS[ReportFormat(format)].write([report])


def in_words(report):
    """Each view that people read, with its lines joined."""
    texts = render(report), export(report, "markdown").replace("\\", ""), export(report, "junit")
    return [" ".join(text.split()) for text in texts]


def rows(report):
    return list(csv.DictReader(export(report, "csv").splitlines()))


@pytest.fixture(scope="module")
def reports(shop):
    few = {"iterations": 2}
    jobs = {
        "lone": {"model": "float.tflite", **few},
        "same": {
            "model": "float.tflite",
            "check": {"reference": "float.tflite"},
            "budgets": {"snr_db": 90},
            **few,
        },
        "labelled": {
            "model": "int8.tflite",
            "check": {"reference": "float.tflite", "dataset": "val.npz"},
            **few,
        },
        "broken": {"baseline": "float.tflite", "candidate": "nan.tflite", "max_time_s": 0.001},
        "sweep": {"sweep": {"model": MODELS}, "budgets": {"cosine": 0.99}, **few},
    }
    return {name: shop.run(**job) for name, job in jobs.items()}


@pytest.fixture
def report(reports):
    return lambda name: Report.model_validate(reports[name])


@pytest.mark.parametrize(
    ("cosine", "shown"),
    [(0.99996, "0.999960"), (0.99999999, "0.999999"), (1, "1.000000"), (-0.01, "-0.010000")],
)
def test_a_cosine_below_one_never_reads_as_one(cosine, shown):
    assert in_unit(cosine, "cosine") == shown
    check = BudgetCheck(name="cosine", limit=1, value=cosine, met=cosine == 1)
    assert (" is 1 " in check.in_words(), budget_value(check) == "1") == (check.met, check.met)


def test_a_lone_sound_job_gets_one_line(report):
    lone = report("lone")
    lines = render(lone).splitlines()
    lone.result.quality = None
    (added,) = set(lines) - set(render(lone).splitlines())
    assert " ".join(added.split()) == "outputs finite and not empty; checked on the job's inputs"


def test_the_words_give_the_scope_the_figures_the_worst_output_and_the_operator(report):
    found = report("labelled")
    quality = found.result.quality
    quality.outputs.append(quality.outputs[0].model_copy(update={"name": "boxes", "snr_db": -3.0}))
    quality.first_divergence = Divergence(index=7, type="MUL", name="gate", snr_db=2.5)
    quality.notes = ["A note."]
    for text in in_words(found):
        assert "against float.tflite on 200 samples of val.npz" in text
        assert float(re.search(r"cosine (0\.\d{6})", text)[1]) == pytest.approx(quality.cosine, abs=1e-6)
        assert re.search(
            rf"{quality.accuracy:.1%}, which is \S+ of the reference's {quality.reference_accuracy:.1%}", text
        )
        assert all(
            part in text for part in ("the output 'boxes', of 2", "operator 7 (MUL 'gate')", "A note.")
        )
    (row,) = rows(found)
    assert (float(row["accuracy"]), row["check_samples"], row["first_divergence"]) == (
        quality.accuracy,
        "200",
        "7",
    )
    assert json.loads(export(found, "bencher"))["int8.tflite"]["accuracy"] == {"value": quality.accuracy}


def test_a_budget_that_identical_outputs_meet_has_no_absent_figure(report):
    text, markdown, junit = in_words(report("same"))
    assert "snr_db: identical, limit 90: met" in text
    assert "| snr_db | identical | 90 | met |" in markdown
    assert ('failures="0"' in junit, "absent" in junit) == (True, False)


def test_a_broken_candidate_is_no_improvement_in_any_view(report):
    found = report("broken")
    found.result.verdict = Verdict.IMPROVED
    for text in (*in_words(found), found.reason()):
        assert ("improved" in text, "broken outputs" in text) == (False, True)
    assert ElementTree.fromstring(export(found, "junit")).find(".//testcase")[0].tag == "failure"
    assert [(row["caveat"], row["finite"]) for row in rows(found)] == [("", "True"), ("broken", "False")]
    assert list(json.loads(export(found, "bencher"))) == ["nan.tflite (broken)"]


def test_a_sweep_shows_time_size_memory_quality_and_each_runs_standing(report):
    found = report("sweep")
    result, text = found.result, render(found)
    assert re.search(r"p50 ms .* size MiB +peak +cosine\n", text)
    for at, run in enumerate(result.runs):
        for table in (text, export(found, "markdown")):
            line = next(line for line in table.splitlines() if line.strip("| ").startswith(run.label))
            marks = [word in line for word in ("best", "pareto", "unfit")]
            assert marks == [at == result.best, run.pareto, at >= 2]
            assert f" {in_unit(run.result.model_bytes, 'bytes')} " in line
            assert f" {in_unit(run.result.quality.cosine, 'cosine')} " in f"{line} "
    assert all(f"{run.label}: {run.unfit}" in text for run in result.runs[2:] for text in in_words(found))
    assert [(row["best"], row["pareto"], row["unfit"], row["model_bytes"]) for row in rows(found)] == [
        (str(at == result.best), str(run.pareto), run.unfit or "", str(run.result.model_bytes))
        for at, run in enumerate(result.runs)
    ]
    assert set(json.loads(export(found, "bencher"))[f"{found.name} / model=int8.tflite"]) == {
        "latency",
        "cosine",
        "snr_db",
    }


def test_no_run_is_shown_as_the_best_if_none_is_fit(report):
    found = report("sweep")
    found.warnings, found.result.has_best = [], False
    assert ["best" in text.lower() for text in in_words(found)] == [False] * 3
    assert {row["best"] for row in rows(found)} == {"False"}


@pytest.mark.parametrize("name", ["lone", "broken", "sweep"])
def test_a_report_of_the_release_shows_no_trace_of_what_it_lacks(reports, name):
    new = {"quality", "model_bytes", "unfit", "pareto", "has_best"}
    stored = json.loads(
        json.dumps(reports[name]), object_hook=lambda each: {key: each[key] for key in each.keys() - new}
    )
    for run in stored["result"].get("runs", []):
        run["warnings"] = []
    old = Report.model_validate(stored | {"budgets": [], "warnings": []})
    for text in in_words(old):
        assert not re.search(r"cosine|outputs|pareto|size mib|none", text.lower())
        assert ("best" in text) == (name == "sweep")
    assert all(export(old, format) for format in FORMATS)


def test_a_check_does_not_split_the_times_but_a_dataset_splits_the_accuracy(report):
    found = [report("labelled") for _ in range(5)]
    found[1].job = found[1].job.model_copy(update={"check": False})
    found[1].result.quality = None
    for at, change in (
        (2, {"dataset": "sha256:other"}),
        (3, {"reference": Check(reference="other").reference}),
    ):
        found[at].job = found[at].job.model_copy(
            update={"check": found[at].job.check.model_copy(update=change)}
        )
    (series,) = history(found).series
    lines = {
        metric: [each for each in series.quality if each.metric == metric]
        for metric in ("accuracy", "cosine")
    }
    assert [each.points for each in lines["accuracy"]] == [[0, 3, 4], [2]]
    assert [each.points for each in lines["cosine"]] == [[0, 4], [2], [3]]
    assert lines["accuracy"][0].values == [found[0].result.quality.accuracy] * 3
    assert lines["accuracy"][0].settings["dataset"].startswith("val.npz")


def test_broken_points_make_no_change_point(report):
    found = [report("lone") for _ in range(12)]
    for at, each in enumerate(found):
        each.result.p50_ms, each.result.quality.broken = [10, 4, 20][at // 4], at // 4 == 1
    (series,) = history(found).series
    assert [(each.index, each.change_pct, each.before.value_ms) for each in series.change_points] == [
        (8, 100, 10)
    ]
    assert [point.caveat for point in series.points] == [None] * 4 + ["broken"] * 4 + [None] * 4
