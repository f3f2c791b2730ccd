"""Whether splitting beats whole models on a simulated phone. Every time here is stated, not measured."""

import itertools
import json
import tempfile
from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import Any, NamedTuple

from app.formats.band_profile import Setup, setup_hash
from app.models.dataflow import Dataflow
from app.models.tflite.reader import slicer
from app.scheduling.partition import members, partition
from app.scheduling.schedulers import POLICIES
from benchd import Client, Device
from benchd.jobs import Cluster
from benchd.scenario import Preparation, Scheduler
from benchd.scenario_result import ProfileSource
from benchmarks.harness import model, scenario, server
from benchmarks.mixes import DEEPLAB, MOBILENET_V2, RETINAFACE, SSD

CPU_MS = {RETINAFACE: 12, MOBILENET_V2: 20, SSD: 40, DEEPLAB: 60}
SPEEDS = {Device.GPU: 2.5, Device.DSP: 4, Device.NPU: 6}
"""In multiples of a CPU worker's."""
CPUS = 2
LAUNCH_US = 200
"""For each unbroken run of operators on an accelerator."""
SECONDS = 2
SCHEDULERS = [each for each in Scheduler if POLICIES[each].splits]
LAST_LAYERS = frozenset(
    {"ARG_MAX", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "SOFTMAX", "TFLite_Detection_PostProcess"}
)


class Phone(NamedTuple):
    accelerators: Sequence[Device] = (Device.NPU,)
    lacks: Set[str] = LAST_LAYERS
    lacking_share: float = 0.3
    """Of a model's time on the CPU. The rest follows the convolutions' multiply-accumulates."""
    hand_over_us: float = 200
    """For each task, whole or not: the planner's time and the copies."""
    minimum: int = 1

    @property
    def devices(self) -> list[Device]:
        return [Device.CPU] * CPUS + list(self.accelerators)

    def time_us(self, device: Device, name: str, flow: Dataflow, operators: Set[int]) -> float:
        """In a whole model, the accelerator waits while a spare core runs what it lacks."""
        lacking = sum(op.type in self.lacks for op in flow.operators)
        macs, cpu_us = sum(op.convolution_macs for op in flow.operators), 1000 * CPU_MS[name]
        lacking_us = cpu_us * self.lacking_share if lacking else 0
        own, total_us = [op for op in flow.operators if op.index in operators], self.hand_over_us
        for is_lacking, run in itertools.groupby(own, lambda op: op.type in self.lacks):
            if is_lacking:
                total_us += lacking_us * len(list(run)) / lacking
            else:
                run_us = (cpu_us - lacking_us) * sum(op.convolution_macs for op in run) / macs
                total_us += run_us if device == Device.CPU else LAUNCH_US + run_us / SPEEDS[device]
        return total_us


PHONES = {
    "An NPU": Phone(),
    "What it lacks takes 5%": Phone(lacking_share=0.05),
    "A hand-over takes 2 ms": Phone(hand_over_us=2000),
    "`minimum_subgraph_size` is 7": Phone(minimum=7),
    "A GPU and a DSP too": Phone(tuple(SPEEDS)),
    "It lacks only ADD, which takes 5%": Phone(lacks={"ADD"}, lacking_share=0.05),
    "The same, and `minimum_subgraph_size` is 7": Phone(lacks={"ADD"}, lacking_share=0.05, minimum=7),
}
STREAM = {"execution_mode": "stream", "models": [{"graph": name} for name in CPU_MS]}
BATCHES = {"execution_mode": "stream", "models": [{"graph": name, "batch_size": 8} for name in CPU_MS]}
"""With one request of each model, a frame lasts as long as its slowest request, however many workers there are."""
PERIODIC = {
    "execution_mode": "periodic",
    "models": [{"graph": name, "period_ms": 20, "slo_us": 50_000} for name in CPU_MS],
}
LOADS = {"Requests a second in a stream": STREAM, "The same, in batches": BATCHES, "% of SLOs met": PERIODIC}


def part_times(phone: Phone, name: str, flow: Dataflow) -> dict[str, list[float | None]]:
    """One model's entry in a profile file."""
    devices, times = phone.devices, dict[str, list[float | None]]()
    supported = {op.index for op in flow.operators if op.type not in phone.lacks}
    others = dict.fromkeys(range(CPUS, len(devices)), supported)
    parts = partition(flow, range(CPUS), others, Preparation.MERGE_UNIT_SUBGRAPH, phone.minimum)
    for at, units in parts.placements:
        by_worker = times.setdefault(",".join(map(str, members(units))), [None] * len(devices))
        by_worker[at] = phone.time_us(devices[at], name, flow, parts.operators(units))
    return times


def describe(client: Client, phone: Phone, flows: Mapping[str, Dataflow]) -> list[dict[str, Any]]:
    """The keys of a job on this phone: with whole models, and with split ones."""
    setups = [Setup(at, device, 1, Cluster.ALL, False) for at, device in enumerate(phone.devices)]
    profile = {name: part_times(phone, name, flow) for name, flow in flows.items()}
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "phone.json")).write_text(json.dumps({"hash": setup_hash(setups), **profile}))
        client.upload_file(path)
    workers = [
        {
            "device": device,
            "emulate": None if device == Device.CPU else {"unsupported_ops": sorted(phone.lacks)},
            "profile_us": {
                name: phone.time_us(device, name, flow, {op.index for op in flow.operators})
                for name, flow in flows.items()
            },
        }
        for device in phone.devices
    ]
    job = {"simulate": True, "workers": workers, "default_workers": False, "running_time_ms": 1000 * SECONDS}
    return [
        job | {"subgraph_preparation_type": Preparation.NO_FALLBACK_SUBGRAPH},
        job | {"profile_data_path": path.name, "minimum_subgraph_size": phone.minimum},
    ]


def figures(client: Client, job: Mapping[str, Any]) -> list[float]:
    """By scheduler: the percentage of SLOs met, or without SLOs the requests a second."""
    found = []
    for scheduler in SCHEDULERS:
        result = scenario(client, **job, schedulers=[scheduler])
        sources = {part.profile_source for each in result.models for part in each.subgraphs}
        assert sources <= {ProfileSource.DESCRIBED, ProfileSource.FILE}, "the stated times were not used"
        met = result.slo_satisfaction
        found.append(result.throughput_requests_per_s if met is None else 100 * met)
    return found


def main() -> None:
    flows = {name: slicer(model(name)).dataflow for name in CPU_MS}
    print("Whole -> split, for the best scheduler of each, and then for", ", ".join(SCHEDULERS))
    with server() as client:
        for name in CPU_MS:
            client.upload_model(model(name))
        for title, phone in PHONES.items():
            print(title)
            jobs = describe(client, phone, flows)
            for what, load in LOADS.items():
                whole, split = (figures(client, job | load) for job in jobs)
                pairs = [(max(whole), max(split)), *zip(whole, split, strict=True)]
                print(f"  {what}:", "; ".join(f"{a:.0f} -> {b:.0f}" for a, b in pairs), flush=True)


if __name__ == "__main__":
    main()
