"""Checks a workload against its scenario's models."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from app.errors import InvalidError
from app.scheduling.traffic import FrameEntry
from benchd.fields import quote, suggest
from benchd.jobs import base_name
from benchd.scenario import MAX_FRAME_REQUESTS, ScenarioModel, WorkloadRequest


def _invalid(where: str, cause: str) -> InvalidError:
    return InvalidError("invalid_workload", f"workload{where}: {cause}")


def _model_position(name: str, models: Sequence[ScenarioModel], where: str) -> int:
    exact = [at for at, model in enumerate(models) if model.label == name]
    matches = exact or [at for at, model in enumerate(models) if base_name(model.label) == base_name(name)]
    if not matches:
        fix = suggest(name, dict.fromkeys(base_name(model.label) for model in models))
        raise _invalid(where, f"{quote(name)} is not among `models`; {fix}")
    if len(matches) > 1:
        raise _invalid(where, f"{quote(name)} fits several of `models`; give each of those its own `name`")
    return matches[0]


def checked_frames(
    frames: Sequence[Mapping[int, WorkloadRequest]], models: Sequence[ScenarioModel]
) -> list[dict[int, FrameEntry]]:
    positions: dict[str, int] = {}
    checked = []
    for at, frame in enumerate(frames):
        for key, request in frame.items():
            if request.model not in positions:
                positions[request.model] = _model_position(request.model, models, f"[{at}].{key}.model")
            if unknown := set(request.dependency) - frame.keys():
                raise _invalid(
                    f"[{at}].{key}.dependency", f"this frame has no request {min(unknown)}; remove it"
                )
        try:
            TopologicalSorter({key: request.dependency for key, request in frame.items()}).prepare()
        except CycleError as error:
            cycle = " -> ".join(map(str, error.args[1][:20]))
            raise _invalid(f"[{at}]", f"the requests {cycle} form a cycle; remove one dependency") from None
        if sum(request.count for request in frame.values()) > MAX_FRAME_REQUESTS:
            raise _invalid(f"[{at}]", f"a frame may hold {MAX_FRAME_REQUESTS:,} requests; split it")
        checked.append(
            {key: FrameEntry(positions[r.model], r.count, r.dependency) for key, r in frame.items()}
        )
    if not any(entry.size for frame in checked for entry in frame.values()):
        raise _invalid("", "it holds no request; give one a `count` above 0")
    return checked
