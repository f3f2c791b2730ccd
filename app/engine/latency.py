"""The latency job: the runner's part, and the worker's."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import psutil
from numpy.typing import NDArray

from app import runtimes
from app.analysis.statistics import summarise
from app.engine import feeds
from app.engine.cpus import allowed_cpus, confine, measured_cpus
from app.engine.machine import LoadMeter, forget_peak_rss, peak_rss_bytes
from app.engine.messages import Assignment, KeepTo, LocalFile, Outcome, Progress
from app.engine.processes import Parent, Worker
from app.engine.timing import DEFAULT_EXTENT, Extent, time_runs
from app.errors import RunError
from app.formats.records import ITERATIONS
from app.graph.binding import bind_inputs, select_signature
from app.runtimes.protocol import Load, Session, one_line
from benchd import InputSpec, LatencyJob, LatencyResult
from benchd.catalog import Signature

_LOADED, _WARM = 0.02, 0.05
"""The progress that loading and warming up stand for."""


def run(parent: Parent, assignment: Assignment) -> Outcome:
    job = assignment.job
    assert isinstance(job, LatencyJob)
    cpus = measured_cpus(assignment.cpus, job.threads)
    spare = assignment.cpus - cpus or cpus
    confine(spare)
    parent.send(KeepTo(spare))
    with Worker(parent, partial(measure, job=job, files=assignment.files, cpus=cpus)) as worker:
        return worker.result()


def measure(parent: Parent, job: LatencyJob, files: Mapping[str, LocalFile], cpus: frozenset[int]) -> Outcome:
    assert job.runtime
    confine(cpus)
    model = files[job.model]
    signature = select_signature(model.model_facts, job.signature)
    specs = {position: spec for position, (_, spec) in bind_inputs(signature, job.inputs).items()}
    shapes = {position: spec.shape for position, spec in specs.items() if spec.shape is not None}
    adapter = runtimes.adapter(job.runtime)
    loops = any(operator.type == "WHILE" for operator in model.model_facts.operators)

    parent.send(Progress(0, "loading the model"))
    meter, baseline_rss_bytes = LoadMeter(), psutil.Process().memory_info().rss
    start = time.perf_counter_ns()
    session = adapter.load(Load(model.path, signature.subgraph, job.device, job.threads, shapes))
    load_ms = (time.perf_counter_ns() - start) / 1e6
    loading_peak = peak_rss_bytes()
    _feed(session, signature, specs, job, files)
    forget_peak_rss()  # Making the inputs is benchd's cost, not the model's.
    runs = _time(parent, session, job, loops)
    peak, background_load = max(loading_peak, peak_rss_bytes()), meter.read()

    summary, fed = summarise(runs.measured_ms), session.inputs()
    items = fed[0].shape[job.batch_axis] if job.batch_axis >= 0 else 1
    result = LatencyResult(
        shapes=fed,
        outputs=session.outputs(),
        device=job.device,
        fill=job.fill,
        warmup=job.warmup,
        iterations=len(runs.measured_ms),
        threads=job.threads,
        outputs_reused=runs.outputs_reused,
        outputs_on_device=False,
        first_call_ms=runs.first_call_ms,
        **summary,
        batch_axis=job.batch_axis,
        items_per_iteration=items,
        throughput_items_per_s=items / (summary["p50_ms"] / 1000),
        peak_rss_bytes=peak,
        device_memory=None,
        device_memory_valid=False,
        load_ms=load_ms,
        baseline_rss_bytes=baseline_rss_bytes,
        runtime=adapter.INFO,
        delegation=session.delegation(),
        signature=signature.name,
        cpus=sorted(allowed_cpus()),
    )
    return Outcome(result, samples={ITERATIONS: runs.measured_ms}, background_load=background_load)


def _feed(
    session: Session,
    signature: Signature,
    specs: dict[int, InputSpec],
    job: LatencyJob,
    files: Mapping[str, LocalFile],
) -> None:
    for position, (tensor, allocated) in enumerate(zip(signature.inputs, session.inputs(), strict=True)):
        spec = specs.get(position, InputSpec())
        if spec.file:
            values = feeds.from_array(feeds.open_array(files[spec.file].path), tensor)
        else:
            # A stream for each input, so that changing one input leaves the others as they were.
            random = np.random.default_rng([job.seed, position])
            values = feeds.synthesise(tensor, allocated.shape, spec, job.fill, random)
        session.write(position, values)


@dataclass(frozen=True)
class _Runs:
    first_call_ms: float
    measured_ms: NDArray[np.float64]
    outputs_reused: bool


def _time(parent: Parent, session: Session, job: LatencyJob, loops: bool) -> _Runs:
    other_inputs = 'try another `fill`, such as "ones" or "random", or set values under `inputs`'
    fewer = "ask for fewer runs, or raise `timeout_s`"
    endless = f"the model has a WHILE loop, which may never end on these inputs ({job.fill}); {other_inputs}"
    extent = Extent.exactly(job.iterations) if job.iterations else DEFAULT_EXTENT
    try:
        parent.send(Progress(_LOADED, "making its first runs", endless if loops else "raise `timeout_s`"))
        warmup_ms = time_runs(
            session.invoke,
            Extent.exactly(job.warmup),
            lambda done: parent.send(Progress(_LOADED + (_WARM - _LOADED) * done, "warming up", fewer)),
        )
        addresses = session.output_addresses()
        measured_ms = time_runs(
            session.invoke,
            extent,
            lambda done: parent.send(Progress(_WARM + (1 - _WARM) * done, "measuring", fewer)),
        )
    except RuntimeError as error:
        raise RunError(
            "invoke_failed", f"the model failed to run: {one_line(error)}; {other_inputs}"
        ) from None
    return _Runs(
        first_call_ms=float(warmup_ms[0] if job.warmup else measured_ms[0]),
        measured_ms=measured_ms,
        outputs_reused=None not in addresses and addresses == session.output_addresses(),
    )
