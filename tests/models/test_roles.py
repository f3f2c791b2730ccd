"""Inputs that decide the work get their values from the graph. Each model runs, to show that the value is right."""

import numpy as np
import onnx
import pytest

from app import models, runtimes
from app.measure import loading
from app.measure.inputs import ModelInputs
from app.measure.quality import samples
from app.messages import LocalFile
from benchd import Fill, LatencyJob, parse_job
from tests.support import skipping
from tests.support.skipping import onnx_bytes


@pytest.fixture
def set_up(tmp_path):
    def inputs_for(content, **job):
        (path := tmp_path / "m").write_bytes(content)
        facts = models.recognised(content).reader().facts(path)
        return ModelInputs.of(parse_job({"model": "m", **job}), {"m": LocalFile("m", "", path, facts)})

    return inputs_for


def output(model_inputs):
    session = runtimes.adapter(runtimes.runtime_for(model_inputs.facts.format)).load(model_inputs.request())
    loading.feed(session, model_inputs)
    session.invoke()
    return session.read(0)


def doubts(model_inputs):
    return {each.code: each.message for each in model_inputs.warnings() if each.code != "dynamic_shape"}


def scaled(body, scale="float[1]", **weights):
    text = f"net ({scale} s, float[1, 1, 4] x) => (float[] y) {{{body}}}"
    return onnx_bytes(text, **weights)


SIZE = "d = Mul(s, base)  n = Cast<to=7>(d)"
SCALES = {
    "Tile": (scaled(f"{SIZE}  r = Concat<axis=0>(ones, n)  y = Tile(x, r)", base=[3.0], ones=[1, 1]), 12),
    "Expand": (scaled(f"{SIZE}  r = Concat<axis=0>(n, ones)  y = Expand(x, r)", base=[3.0], ones=[1, 1]), 12),
    "ConstantOfShape": (scaled(f"{SIZE}  y = ConstantOfShape(n)", base=[7.0]), 7),
    "Range": (
        scaled(
            "d = Div(base, s)  r = Add(d, half)  y = Range(zero, r, one)",
            "float",
            base=6.0,
            half=0.5,
            zero=0.0,
            one=1.0,
        ),
        7,
    ),
    "Resize": (scaled('y = Resize(x, "", s)', "float[3]"), 4),
    "Slice": (scaled(f"{SIZE}  y = Slice(x, zero, n, axis)", base=[3.0], zero=[0], axis=[2]), 3),
    "RESIZE_BILINEAR": (skipping.scaling_tflite(), 64),
}


@pytest.mark.parametrize("fill", ["zeros", "random"])
@pytest.mark.parametrize("operator", SCALES)
def test_a_scale_of_a_size_is_one(set_up, operator, fill):
    content, elements = SCALES[operator]
    model_inputs = set_up(content, fill=fill)
    assert model_inputs.feeds()[0].values == f"all 1, as it scales a size in {operator}"
    assert (output(model_inputs).size, doubts(model_inputs)) == (elements, {})


def test_a_size_that_is_given_outright_is_one_and_is_warned_of(set_up):
    content = scaled("n = Cast<to=7>(s)  y = ConstantOfShape(n)", "float[2]")
    assert output(set_up(content)).shape == (1, 1)
    assert "'s' sets a size in ConstantOfShape" in doubts(set_up(content))["input_dependent"]
    given = set_up(content, inputs={"s": {"value": 3}})
    assert (output(given).shape, doubts(given)) == ((3, 3), {})


def measuring(body, x="float[1, t, 4]", n="int32[1]", opset=18, **weights):
    return onnx_bytes(
        f"net ({n} n, {x} x) => (float[] y) {{{body}}}", opset, 8 if opset < 20 else 10, **weights
    )


def masking(compare, before="k = Identity(n)  h = Identity(x)", x="float[1, t, 4]", **weights):
    body = f"{before}  s = Shape(h)  e = Gather(s, one)  r = Range(zero, e, one)  m = {compare}  y = Cast<to=1>(m)"
    return measuring(body, x, "int64[1]", zero=0, one=1, **weights)


def recurrent(kind, gates):
    body = f'p = Transpose<perm=[1, 0, 2]>(x)  y = {kind}<hidden_size=4>(p, w, w, "", n)'
    return measuring(body, w=np.ones((1, 4 * gates, 4)))


HALVED = "a = Add(n, one)  k = Div(a, two)  h = Slice(x, start, end, axis, step)"
HALVES = {"two": 2, "start": [0], "end": [999], "axis": [1], "step": [2]}
LENGTHS = {
    "LSTM": recurrent("LSTM", 4),
    "GRU": recurrent("GRU", 3),
    "reversal": measuring("y = ReverseSequence<time_axis=1, batch_axis=0>(x, n)", n="int64[1]"),
    "padded attention": measuring(
        "y = com.microsoft.Attention<num_heads=1>(x, w, b, n)", w=np.ones((4, 12)), b=np.ones(12)
    ),
    "multi-head attention": measuring('y = com.microsoft.MultiHeadAttention<num_heads=1>(x, x, x, "", n)'),
    "standard attention": measuring(
        'y = Attention<q_num_heads=1, kv_num_heads=1>(x, x, x, "", "", "", n)', n="int64[1]", opset=24
    ),
    "slice": measuring("y = Slice(x, zero, n, one)", n="int64[1]", zero=[0], one=[1]),
    "loop": measuring(
        """y = Loop(n, "") <body = step (int64 i, bool going) => (bool still, float[] row)
            {still = Identity(going)  row = Gather<axis=1>(x, i)}>""",
        n="int64",
    ),
    "mask": masking("Less(r, k)"),
    "mirrored mask": masking("Greater(k, r)"),
    "mask of the padding": masking("GreaterOrEqual(r, k)"),
    "inclusive mask": masking("LessOrEqual(r, k)", "k = Sub(n, one)  h = Identity(x)"),
    "mask after a stride": masking("Less(r, k)", HALVED, **HALVES),
    "fixed mask after a stride": masking("Less(r, k)", HALVED, "float[1, 12, 4]", **HALVES),
    "mask up to the longest": measuring(
        "e = ReduceMax<keepdims=0>(n)  r = Range(zero, e, one)  m = Less(r, n)  y = Cast<to=1>(m)",
        n="int64[1]",
        zero=0,
        one=1,
    ),
    "a length that also picks the last step": measuring(
        "v = ReverseSequence<time_axis=1, batch_axis=0>(x, n)  i = Sub(n, one)  y = Gather<axis=1>(v, i)",
        n="int64[1]",
        one=1,
    ),
    **{f"TFLite {use}": skipping.length_tflite(use) for use in ("reverse", "slice", "mask")},
}


@pytest.mark.parametrize("use", LENGTHS)
def test_a_length_is_the_extent_that_it_describes(set_up, use):
    shape = [1, 12] if use.startswith("TFLite") else [1, 12, 4]
    model_inputs = set_up(LENGTHS[use], fill="random", inputs={"x": {"shape": shape}})
    assert model_inputs.values(0).ravel().tolist() == [12]
    assert "as it is a length in" in model_inputs.feeds()[0].values
    assert output(model_inputs).size
    assert not doubts(model_inputs)


@pytest.mark.parametrize(
    ("past", "dimensions", "attended"),
    [("64", {}, 64), ("past_n", {"past_n": 20}, 21), ("past_n", {"new": 5}, 5)],
)
def test_grouped_attention_covers_its_whole_cache(set_up, past, dimensions, attended):
    model_inputs = set_up(skipping.attending(past), dimensions=dimensions, inputs={"v": {"value": 1}})
    assert [model_inputs.values(at).item() for at in (5, 6)] == [attended - 1, attended]
    # All keys are alike, so the last token gives each place an equal share. Only new tokens have values of 1.
    assert output(model_inputs)[0, -1, 0] == pytest.approx(dimensions.get("new", 1) / attended)


def test_speech_has_a_frame_for_each_part_of_each_token_under_any_fill(set_up):
    model_inputs = set_up(skipping.speaking(), dimensions={"text": 60})
    assert output(model_inputs).size == output(model_inputs.refilled(Fill.RANDOM, 3)).size == 300
    assert output(set_up(skipping.speaking(), dimensions={"text": 60}, inputs={"b": {"value": 2}})).size == 10


def test_tokens_that_predict_a_size_are_not_all_padding(set_up):
    text = """net (int64[1, 50] a) => (float[] y)
        {d = Gather(table, a)  total = ReduceSum<keepdims=0>(d)  y = Range(zero, total, one)}"""
    model_inputs = set_up(onnx_bytes(text, table=[0.0, *[4.0] * 99], zero=0.0, one=1.0))
    assert output(model_inputs).size > 150
    assert model_inputs.feeds()[0].values.endswith("and its entries decide a size in Range")


def test_a_mask_whose_sum_is_a_length_is_all_ones(set_up):
    body = "s = ReduceSum<keepdims=0>(n, one)  y = ReverseSequence<time_axis=1, batch_axis=0>(x, s)"
    model_inputs = set_up(measuring(body, n="int64[1, t]", one=[1]), dimensions={"t": 12}, fill="random")
    assert model_inputs.values(0).sum() == 12


def test_a_scale_is_found_inside_a_function(set_up):
    text = """<ir_version: 8, opset_import: ["" : 18, "own" : 1]>
        net (float[1] s) => (float[] y) {y = own.Stretch(s)}
        <domain: "own", opset_import: ["" : 18]> Stretch (by) => (out)
        {base = Constant<value_floats=[7.0]>()  d = Mul(by, base)  n = Cast<to=7>(d)  out = ConstantOfShape(n)}"""
    assert output(set_up(onnx.parser.parse_model(text).SerializeToString())).size == 7


def test_a_checks_random_samples_keep_lengths_and_scales(set_up):
    model_inputs = set_up(skipping.speaking(), dimensions={"text": 60})
    drawn = list(samples.chosen(LatencyJob(model="m"), model_inputs, {}).stream({}))
    assert len({each.arrays[0].tobytes() for each in drawn}) == len(drawn) == 5
    assert all((each.arrays[1].tolist(), each.arrays[2].tolist()) == ([60], [1, 1, 1]) for each in drawn)


POSITIONS = {
    "a window's start": measuring("e = Add(n, two)  y = Slice(x, n, e, one)", n="int64[1]", one=[1], two=[2]),
    "a causal mask's index": masking("LessOrEqual(r, n)", "h = Identity(x)  row = Gather<axis=1>(x, n)"),
    "a cache's length": measuring(
        "s = Shape<start=2>(x)  e = Add(n, s)  y = ConstantOfShape(e)", n="int64[1]"
    ),
    "a shape": measuring("y = Reshape(x, n)", n="int64[3]"),
}


@pytest.mark.parametrize("use", POSITIONS)
def test_an_input_for_which_zero_is_right_stays_zero(set_up, use):
    model_inputs = set_up(POSITIONS[use], dimensions={"t": 12})
    assert not model_inputs.values(0).any()
    assert output(model_inputs).size
    assert not doubts(model_inputs)


@pytest.mark.parametrize(
    ("content", "at_zero", "other"),
    [
        (skipping.merged(), "else", "true"),
        (skipping.merged(test="c = Not(flag)"), "then", "true"),
        (skipping.merged("int64", "c = Equal(flag, rate)", rate=16000), "else", "16000"),
        (skipping.merged("int64", "c = Less(limit, flag)", limit=2), "else", "3"),
    ],
    ids=["bool", "negated", "equal", "above"],
)
def test_a_flag_names_its_branch_and_the_value_for_the_other(set_up, content, at_zero, other):
    lengths = {"then": 9, "else": 1}
    for seed in range(4):
        left = set_up(content, dimensions={"past_n": 8}, fill="random", seed=seed)
        assert f"selects the {at_zero} branch of If" in left.feeds()[2].values
    assert output(left).shape[1] == lengths.pop(at_zero)
    assert doubts(left)["input_dependent"].endswith(f"--value flag={other}")
    assert (
        ("no_effect" in doubts(left))
        == ("'cache' is not read" in left.feeds()[2].values)
        == (at_zero == "else")
    )

    given = set_up(
        content, dimensions={"past_n": 8}, inputs={"flag": {"value": True if other == "true" else other}}
    )
    ((branch, length),) = lengths.items()
    assert f"selects the {branch} branch of If" in given.feeds()[2].values
    assert output(given).shape[1] == length
    assert "input_dependent" not in doubts(given)


def test_a_checks_random_inputs_take_the_branch_that_was_timed(set_up):
    assert set_up(skipping.merged(), fill="ones").refilled(Fill.RANDOM, 1).values(2).all()


def test_a_flag_and_a_loops_count_are_found_in_tflite(set_up):
    assert "else branch of IF" in doubts(set_up(skipping.branching_tflite(has_flag=True)))["input_dependent"]
    repeating = set_up(skipping.repeating_tflite())
    assert "'n' decides how often WHILE repeats" in doubts(repeating)["input_dependent"]
    assert not repeating.steering_inputs


@pytest.mark.parametrize(
    ("new", "past"), [("sequence_length", "past_sequence_length"), ("tokens", "past_len"), ("n", "past")]
)
def test_a_mask_of_the_past_plus_one_covers_all_new_tokens(set_up, new, past):
    model_inputs = set_up(skipping.masked_decoder(new, past, f"{past} + 1"), dimensions={past: 8, new: 16})
    assert output(model_inputs).shape == (1, 24)
    assert not doubts(model_inputs)


def test_an_empty_input_is_warned_of_unless_it_is_a_cache(set_up):
    stored = set_up(onnx_bytes("net (float[0, 3] x) => (float[] y) {y = Relu(x)}"))
    assert "stores a dimension as 0" in doubts(stored)["empty_tensor"]
    assert [each.code for each in stored.facts.warnings] == ["empty_tensor"]
    assert (
        "[0, 3] has no elements"
        in doubts(set_up(skipping.single(lambda graph: graph.input("x", [0, 3]))))["empty_tensor"]
    )
    assert "'ids' [1, 0]" in doubts(set_up(skipping.masked_decoder(), dimensions={"n": 0}))["empty_tensor"]
    assert not doubts(set_up(skipping.masked_decoder()))


def test_a_dimension_that_changes_nothing_is_warned_of(set_up):
    unread = onnx_bytes("net (float[a] x, float[b] spare) => (float[] y) {y = Relu(x)}")
    assert (
        "'b' has no effect, as the model does not read 'spare'"
        in doubts(set_up(unread, dimensions={"b": 4}))["no_effect"]
    )
    assert not doubts(set_up(unread, dimensions={"a": 4}, inputs={"x": {"shape": [4]}}))
    summed = onnx_bytes("net (float[total_n] x) => (float[] y) {y = Relu(x)}")
    assert "'n' has no effect" in doubts(set_up(summed, dimensions={"n": 4, "total_n": 9}))["no_effect"]
