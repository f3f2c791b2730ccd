"""Validates a job's steps against the model, and chooses defaults for the rest. It opens no file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from app.errors import about
from app.measure import feeds
from app.measure.inputs import ModelInputs
from app.measure.pipeline import decoding, prefill
from app.measure.pipeline.pairing import caches_of, pairs_of
from app.measure.pipeline.plan import (
    DecodePlan,
    InputPlan,
    OutputPlan,
    Plan,
    PrefillPlan,
    StatePair,
    has_one_scale,
    invalid_pipeline,
    position_of,
)
from app.models.dataflow import PLAIN_TYPES
from app.wording import counted
from benchd import Generate
from benchd.catalog import TensorInfo
from benchd.latency import Measurement
from benchd.pipeline import After, Before, Decode, Pipeline, PostStep, PreStep

Step = TypeVar("Step", PreStep, PostStep)
_FRAME, _SMALLEST_PICTURE = (480, 640), 16
_BOX_FIELDS = 5
_CHAINS: list[list[Before | After]] = [
    [Before.RESIZE, Before.NORMALIZE, Before.QUANTIZE],
    [Before.CONSTANT, Before.QUANTIZE],
    [Before.MASK, Before.QUANTIZE],
    [After.DEQUANTIZE, After.SOFTMAX, After.ARGMAX],
    [After.DEQUANTIZE, After.SOFTMAX, After.TOP_K],
    [After.DEQUANTIZE, After.DETECT],
]
"""A tensor's steps must all come from one of these chains, in the chain's order."""


_PLAIN_LOOP = Pipeline(preprocess=[], postprocess=[])


def plan_for(job: Measurement, model_inputs: ModelInputs) -> Plan | None:
    """None if the job times the model's call alone."""
    if job.pipeline:
        return planned(job.pipeline, model_inputs, job.generate)
    return planned(_PLAIN_LOOP, model_inputs, job.generate) if job.generate else None


def _generating(
    generate: Generate, pipeline: Pipeline, model_inputs: ModelInputs, pairs: Sequence[StatePair]
) -> tuple[DecodePlan, list[StatePair]]:
    spec = pipeline.decode or Decode()
    if spec.tokens or spec.prompt or spec.prompt_length != Decode().prompt_length:
        raise invalid_pipeline(
            "decode", "`generate` sets the prompt and the tokens; keep only the tensors' names here"
        )
    # A pipeline's variants take turns on one session, and so cannot leave their caches in it.
    room = generate.prompt_tokens + generate.new_tokens - 1 if pipeline is _PLAIN_LOOP else None
    pairs = [decoding.emptied(each, model_inputs, room) for each in pairs]
    decode = decoding.of_generate(generate, spec, model_inputs, pairs)
    if not (chosen := prefill.chosen(generate, decode, model_inputs, pairs)):
        return decode, pairs
    inputs = _free_inputs(chosen.model_inputs, [pair for pair, _ in chosen.caches])
    _add_mask(inputs, chosen.found.mask, chosen.model_inputs)
    own = PrefillPlan(
        chosen.model_inputs, chosen.width, chosen.found.roles, [*inputs.values()], chosen.caches
    )
    return replace(decode, prefill=own), pairs


def _free_inputs(model_inputs: ModelInputs, pairs: Sequence[StatePair]) -> dict[int, InputPlan]:
    fed_back = {each.input for each in pairs}
    return {
        at: InputPlan(at, each, model_inputs.shapes[at], grows=decoding.grows(each, model_inputs))
        for at, each in enumerate(model_inputs.signature.inputs)
        if at not in fed_back
    }


def _add_mask(inputs: dict[int, InputPlan], mask: int | None, model_inputs: ModelInputs) -> None:
    if mask is not None and not inputs[mask].steps:
        inputs[mask] = _with_pre_step(inputs[mask], PreStep(op=Before.MASK), model_inputs, "decode")


def planned(pipeline: Pipeline, model_inputs: ModelInputs, generate: Generate | None = None) -> Plan:
    signature = model_inputs.signature
    pairs = (caches_of if generate else pairs_of)(pipeline, signature, model_inputs.shapes)
    decode: DecodePlan | None
    if generate:
        decode, pairs = _generating(generate, pipeline, model_inputs, pairs)
    else:
        decode = decoding.of_pipeline(pipeline, model_inputs, pairs)
    mask = decode.mask if decode else None
    fed_back, handed_on = {each.input for each in pairs}, {each.output for each in pairs}
    inputs = _free_inputs(model_inputs, pairs)
    outputs = {at: OutputPlan(at, each) for at, each in enumerate(signature.outputs) if at not in handed_on}
    looped = decode.roles if decode else {}

    free = [each for at, each in inputs.items() if at not in looped]
    for each in free if pipeline.preprocess is None else ():
        for step in _default_pre_steps(each, model_inputs) if each.position != mask else ():
            inputs[each.position] = _with_pre_step(inputs[each.position], step, model_inputs, "preprocess")
    for number, step in enumerate(pipeline.preprocess or ()):
        field = f"preprocess[{number}]"
        if step.input is None and not free:
            raise invalid_pipeline(field, "every input is state or a token, so none is left for this step")
        at = position_of(signature.inputs, step.input, field, "input") if step.input else free[0].position
        if at in fed_back or at in looped:
            raise invalid_pipeline(
                field, f"{step.input!r} is fed by the loop, as state or a token; name another input"
            )
        inputs[at] = _with_pre_step(inputs[at], step, model_inputs, field)
    _add_mask(inputs, mask, model_inputs)

    results = list(outputs.values())
    for result in results if pipeline.postprocess is None and not decode else ():
        for post in _default_post_steps(result, results):
            outputs[result.position] = _with_post_step(outputs[result.position], post, "postprocess")
    for number, post in enumerate(pipeline.postprocess or ()):
        field = f"postprocess[{number}]"
        for at in _targets(post, results, model_inputs, field):
            outputs[at] = _with_post_step(
                outputs.get(at) or OutputPlan(at, signature.outputs[at]), post, field
            )
    if decode:
        logits = outputs[decode.logits]
        argmax = _with_post_step(replace(logits, steps={}), PostStep(op=After.ARGMAX), "decode")
        if any(each != After.DEQUANTIZE and each != After.ARGMAX for each in logits.steps):
            raise invalid_pipeline(
                "postprocess",
                f"the decode loop takes the argmax of {logits.tensor.label!r}, and no other step",
            )
        outputs[decode.logits] = argmax
    return Plan(list(inputs.values()), list(outputs.values()), pairs, decode)


def _default_pre_steps(plan: InputPlan, model_inputs: ModelInputs) -> list[PreStep]:
    """An 8-bit image input gets the pixels unchanged, because its scale already normalises them."""
    tensor, source = plan.tensor, model_inputs.feeds()[plan.position].source
    is_picture = plan.channels_first is not None and min(plan.picture[:2]) >= _SMALLEST_PICTURE
    if is_picture and source != "image":  # Else a spectrogram or a mask would pass for a grey picture.
        height, width, channels = plan.picture
        is_picture = (
            len(plan.shape) == 4 and (channels > 1 or height == width) and "mask" not in tensor.label.lower()
        )
    takes_pixels = tensor.dtype in ("uint8", "int8")
    if is_picture and source in ("fill", "image") and (takes_pixels or tensor.dtype.startswith("float")):
        as_they_are = takes_pixels and not model_inputs.spec(plan.position).pixel_range
        return [PreStep(op=Before.RESIZE), *([] if as_they_are else [PreStep(op=Before.NORMALIZE)])]
    return [PreStep(op=Before.QUANTIZE)] if tensor.quantization else []


def _default_post_steps(plan: OutputPlan, results: Sequence[OutputPlan]) -> list[PostStep]:
    tensor, shape = plan.tensor, plan.tensor.shape
    if not (tensor.quantization or tensor.dtype.startswith("float")) or not shape:
        return []
    grids = {tuple(each.tensor.shape[1:3]) for each in results}
    if len(results) > 1:
        are_heads = all(_is_head(each, 3) and len(each.tensor.shape) == 4 for each in results)
        if are_heads and len(grids) == len(results):
            return [PostStep(op=After.DETECT)]
    elif len(shape) == 2 and shape[1] > 1:
        return [PostStep(op=After.TOP_K, k=min(5, shape[1]))]
    elif len(shape) == 4 and min(shape[1:]) not in (1, 3, 4) and max(shape[1:]) >= _SMALLEST_PICTURE:
        return [PostStep(op=After.ARGMAX, axis=1 if shape[1] != shape[2] == shape[3] else -1)]
    return [PostStep(op=After.DEQUANTIZE)] if tensor.quantization else []


def _is_head(plan: OutputPlan, anchors: int) -> bool:
    shape = plan.tensor.shape
    anchors = anchors if len(shape) == 4 else 1
    return (
        len(shape) in (3, 4)
        and shape[0] == 1
        and not shape[-1] % anchors
        and shape[-1] // anchors > _BOX_FIELDS
    )


def _targets(
    step: PostStep, results: Sequence[OutputPlan], model_inputs: ModelInputs, field: str
) -> list[int]:
    if step.output:
        return [position_of(model_inputs.signature.outputs, step.output, field, "output")]
    if not results:
        raise invalid_pipeline(field, "every output is state; name one under `output`")
    fitting = {
        After.DEQUANTIZE: [each for each in results if each.tensor.quantization],
        After.DETECT: [each for each in results if _is_head(each, step.anchors or 3)],
    }
    return [each.position for each in fitting.get(step.op) or results[:1]]


def _check_order(
    steps: Mapping[Before, PreStep] | Mapping[After, PostStep], op: Before | After, name: str, field: str
) -> None:
    ops = [*steps, op]
    if not any([each for each in chain if each in ops] == ops for chain in _CHAINS):
        orders = "; ".join(", ".join(chain) for chain in _CHAINS if type(chain[0]) is type(op))
        raise invalid_pipeline(
            field, f"{op} cannot follow {', '.join(steps)} on {name!r}; the orders are {orders}"
        )


def _require(field: str, op: str, tensor: TensorInfo, shape: list[int], holds: object, expected: str) -> None:
    if not holds:
        raise invalid_pipeline(
            field, f"{op} needs {expected}, but {tensor.label!r} is {tensor.dtype} {shape}"
        )


def _with_pre_step(plan: InputPlan, step: PreStep, model_inputs: ModelInputs, field: str) -> InputPlan:
    tensor, name, op = plan.tensor, plan.tensor.label, step.op
    require = partial(_require, field, op, tensor, plan.shape)
    # Normalising adds a quantise step by itself, so the job may name that step or leave it out.
    steps = {key: each for key, each in plan.steps.items() if key != Before.QUANTIZE or op != key}
    _check_order(steps, op, name, field)
    require(tensor.dtype in PLAIN_TYPES, "numbers")
    defaults: dict[str, object] = {}
    if op in (Before.RESIZE, Before.NORMALIZE):
        require(
            plan.channels_first is not None and tensor.dtype != "bool", "one picture of 1, 3 or 4 channels"
        )
        if (source := model_inputs.feeds()[plan.position].source) not in ("fill", "image"):
            raise invalid_pipeline(
                field,
                f"{op} starts from a picture, but `inputs` gives {name!r} a {source}; give it an image",
            )
        if op == Before.RESIZE:
            defaults = {"frame": _FRAME} if source == "fill" else {}
        else:
            require(tensor.quantization or tensor.dtype.startswith("float"), "a float or quantised tensor")
            require(
                {len(step.mean or [0]), len(step.std or [0])} <= {1, plan.picture[2]},
                "one `mean` and `std`, or one for each channel",
            )
            defaults = _default_normalising(plan, model_inputs)
    elif op == Before.QUANTIZE:
        require(tensor.quantization, "a tensor with a scale")
    elif op == Before.CONSTANT:
        defaults = {"value": 0}
    else:
        require(plan.shape and (step.length or 0) <= plan.shape[-1], "a last axis that holds its `length`")
        is_added = tensor.quantization or tensor.dtype.startswith("float")
        defaults = (
            {"keep": 0, "value": -10_000} if is_added and len(plan.shape) > 2 else {"keep": 1, "value": 0}
        )
    step = _with_defaults(step, defaults)
    with about(f"pipeline.{field}", "invalid_pipeline"):
        for value in (each for each in (step.value, step.keep) if each is not None):
            feeds.check_value(value, tensor)
    steps[op] = step
    if op == Before.NORMALIZE and tensor.quantization:
        steps[Before.QUANTIZE] = PreStep(op=Before.QUANTIZE)
    return replace(plan, steps=steps)


def _default_normalising(plan: InputPlan, model_inputs: ModelInputs) -> dict[str, object]:
    """Maps pixels to the job's `pixel_range`, or else to the range of an 8-bit tensor, or else to 0 to 1."""
    is_byte = has_one_scale(plan.tensor) and plan.tensor.dtype != "int16"
    low, high = model_inputs.spec(plan.position).pixel_range or (
        feeds.held(plan.tensor) if is_byte else (0, 1)
    )
    std = 255 / ((high - low) or 1)
    return {"mean": [float(f"{-low * std + 0:.6g}")], "std": [float(f"{std:.6g}")]}


def _with_post_step(plan: OutputPlan, step: PostStep, field: str) -> OutputPlan:
    tensor, name, op, shape = plan.tensor, plan.tensor.label, step.op, plan.tensor.shape
    require = partial(_require, field, op, tensor, shape)
    steps = dict(plan.steps)
    _check_order(steps, op, name, field)
    require(
        tensor.dtype in PLAIN_TYPES and tensor.dtype != "bool" and "complex" not in tensor.dtype,
        "real numbers",
    )
    if op == After.DEQUANTIZE:
        require(tensor.quantization, "a tensor with a scale")
    elif op == After.DETECT:
        step = _with_defaults(step, {"threshold": 0.25, "iou": 0.45, "anchors": 3 if len(shape) == 4 else 1})
        require(
            _is_head(plan, step.anchors or 1),
            "[1, height, width, anchors * (5 + classes)] or [1, boxes, 5 + classes]",
        )
    else:
        softmax = steps.get(After.SOFTMAX)
        step = _with_defaults(
            step, {"axis": softmax.axis if softmax else -1} | ({"k": 5} if op == After.TOP_K else {})
        )
        axis = step.axis or 0
        if shape:  # A model need not declare its outputs' shapes.
            require(-len(shape) <= axis < len(shape), f"an axis {axis}")
            require(
                not softmax or (softmax.axis or 0) % len(shape) == axis % len(shape),
                "the axis of its softmax",
            )
            is_open = tensor.shape_signature[axis] == -1
            require(
                is_open or shape[axis] >= (step.k or 1),
                f"at least {counted(step.k or 1, 'value')} along the axis {axis}",
            )
    if tensor.quantization:
        steps.setdefault(After.DEQUANTIZE, PostStep(op=After.DEQUANTIZE))
    return replace(plan, steps=steps | {op: step})


def _with_defaults(step: Step, defaults: Mapping[str, object]) -> Step:
    return step.model_copy(
        update={key: value for key, value in defaults.items() if getattr(step, key) is None}
    )
