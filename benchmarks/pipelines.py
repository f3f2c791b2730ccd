"""What each tip saves around inference: python -m benchmarks.pipelines"""

import tempfile
from pathlib import Path
from typing import Any

from benchd import Client, LatencyResult
from benchd.pipeline import IoComparison, PipelineResult
from benchmarks import networks, references
from benchmarks.harness import model, server
from benchmarks.mixes import DEEPLAB, MOBILENET_V2

NORMALISED = ["resize", {"op": "normalize", "mean": [124, 116, 104], "std": [117, 114, 115]}]


def compare(
    client: Client, what: str, source: Path | bytes, fill: str = "zeros", **pipeline: Any
) -> tuple[PipelineResult, IoComparison]:
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(source, bytes):
            (path := Path(folder) / "built.tflite").write_bytes(source)
        name = client.upload_model(source if isinstance(source, Path) else path).name
    report = client.run({"model": name, "fill": fill, "pipeline": pipeline | {"io": "compare"}})
    assert isinstance(report.result, LatencyResult), report.reason()
    result = report.result.pipeline
    found = result.comparison if result else None
    assert result
    assert found
    naive, best = found.naive, found.optimized
    outside = (best.preprocess_ms + best.postprocess_ms) / (naive.preprocess_ms + naive.postprocess_ms)
    print(
        f"{what}: a step takes {naive.whole_ms:.4g} ms naive; optimized over that: whole"
        f" {best.whole_ms / naive.whole_ms:.3f}, outside invoke {outside:.4f},"
        f" invoke {best.invoke_ms / naive.invoke_ms:.3f};"
        f" outputs agree over {found.steps_checked} steps: {found.outputs_agree}"
    )
    for tip in result.tips:
        low, high = tip.saving_interval_ms or (0, 0)
        saving = (
            "-"
            if tip.saving_ms is None
            else f"{1000 * tip.saving_ms:,.1f} µs ({1000 * low:,.1f} to {1000 * high:,.1f})"
        )
        print(f"  {tip.tip}: {saving}; {tip.reason or 'applied'}", flush=True)
    return result, found


def main() -> None:
    with server() as client:
        for what, elements in (("256 KiB", 65_536), ("1 KiB", 256)):
            compare(client, f"56 states of {what}", networks.accumulators(56, elements), "random")
        compare(client, "one state of 16 bytes", networks.accumulators(1, 4), "random")
        _, found = compare(client, "151,936 logits", networks.logits(151_936), "random", postprocess="argmax")
        print(
            f"  postprocess is {found.naive.postprocess_ms / found.optimized.postprocess_ms:.1f} times as fast"
        )

        compare(client, "DTLN", model("dtln_explicit_state_dynrange.tflite"), "random")
        loops = {
            "toy_transformer_kv_cache.tflite": references.toy_transformer,
            "tiny_gpt2_past.onnx": references.tiny_gpt2,
        }
        for name, reference in loops.items():
            decode = compare(client, name, model(name))[0].decode
            assert decode
            expected = reference(model(name), decode.prompt, 32)
            print(
                f"  first token in {decode.time_to_first_token_ms:.3f} ms, then {decode.tokens_per_s:,.0f} a second;"
                f" its {len(decode.tokens)} tokens match the reference: {decode.tokens == expected}"
            )

        compare(client, "MobileNetV2", model(MOBILENET_V2))
        compare(client, "MobileNetV2, normalised by channel", model(MOBILENET_V2), preprocess=NORMALISED)
        compare(client, "DeepLab", model(DEEPLAB))
        compare(client, "three heads", networks.detector(640))


if __name__ == "__main__":
    main()
