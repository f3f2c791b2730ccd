"""The output of llama.cpp's `llama-bench`: JSON, JSONL, CSV or its table."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from app.formats.imports.llama_bench_runs import Test, reading_of
from app.formats.imports.reading import Reading, cut_off, left_out, refusal, unique_keys
from app.formats.imports.summary_rows import statistic_named
from app.formats.imports.text import cells_of, delimiter_of, folded, number, whole_number
from benchd import Notice
from benchd.fields import quote

_SHORT_NAMES = {
    "backends": "backend",
    "model_type": "model",
    "n_threads": "threads",
    "n_gpu_layers": "ngl",
    "split_mode": "sm",
    "no_kv_offload": "nkvo",
    "flash_attn": "fa",
    "use_mmap": "mmap",
    "embeddings": "embd",
    "no_op_offload": "nopo",
    "no_host": "noh",
    "devices": "dev",
    "tensor_split": "ts",
    "tensor_buft_overrides": "ot",
}
"""As the table heads its columns, so that a run has the same label in each form."""
_OLD_BACKENDS = "cuda", "opencl", "vulkan", "kompute", "metal", "sycl"
"""Until late 2024, each was a flag of its own."""
_COUNTS = "n_prompt", "n_gen", "n_depth", "avg_ns", "model_n_params"
_NO_SETTINGS = {"test_time", "stddev_ns", "stddev_ts", "samples_ts", "test", "t/s", ""}
_WHOLE = re.compile(r"([1-9]\d{0,2}(?:[.,\s]\d{3})+|-?\d+)(?:[.,]0+)?")
_RECORD = re.compile(r'"build_commit"\s*:')
_FAILURE = re.compile(r"\berror: failed to (load model|create context|run )")
_TEST = re.compile(r"(?:pp ?(?P<n_prompt>\d+))?\+?(?:tg ?(?P<n_gen>\d+))?(?: ?@ ?d(?P<n_depth>\d+))?")
_MENTIONS_A_TEST = re.compile(r"[|\t][ *`]*(pp|tg) ?\d", re.IGNORECASE)
_REMARK = re.compile(r"(?:(?<=t/s )|(?<=[.,]\d\d ))\|[^|]+$")
"""Words that someone added after the last column."""
_RULE = re.compile(r"[-:| ]*-[-:| ]*")
# A console with another code page spoils the sign between the rate and its deviation.
_RATE = re.compile(r"(\d[\d.,]*[.,]\d\d)(?:\s*[^\d\s.,]{1,8}\s*(?:\d[\d.,]*|-?nan))?")
_PARAMETERS = re.compile(r"(\d+[.,]\d\d) ?([mb])")
_BUILD = re.compile(r"build: (\w+) \((\d+)\)", re.IGNORECASE)


def _check_success(lines: Sequence[str]) -> None:
    if failure := next(filter(_FAILURE.search, lines), None):
        raise refusal(f"llama-bench failed ({quote(failure)}); correct that, and run it again")


def _setting(value: object) -> str:
    """A whole number reads alike, however a spreadsheet or a script has written it again."""
    text = str(int(value) if isinstance(value, bool) else value)
    whole = _WHOLE.fullmatch(text)
    return re.sub(r"[^-\d]", "", whole[1]) if whole else text


def _test(fields: Mapping[str, Any]) -> Test:
    named = {
        _SHORT_NAMES.get(key, key): value
        for key, value in fields.items()
        if key not in _NO_SETTINGS and value != ""
    }
    own = {key: named.pop(key) for key in Test.model_fields if key in named}
    settings = {key: _setting(value) for key, value in named.items()}
    if "cuda" in settings:
        settings["backend"] = ",".join(key for key in _OLD_BACKENDS if settings.get(key) == "1") or "CPU"
    return Test.model_validate(own | {"settings": settings})


def recognises_json(lines: Sequence[str]) -> bool:
    return any(map(_RECORD.search, lines)) and any('"avg_ts"' in line for line in lines)


def read_json(lines: Sequence[str]) -> Reading:
    """Each record is read alone, since the log from stderr can stand between two."""
    _check_success(lines)
    text, decoder = "\n".join(lines), json.JSONDecoder(object_pairs_hook=unique_keys)
    tests, end = [], 0
    while found := _RECORD.search(text, end):
        try:
            record, end = decoder.raw_decode(text, text.rindex("{", end, found.start()))
        except (ValueError, RecursionError):
            raise cut_off("llama-bench's JSON") from None
        tests.append(_test(record))
    is_an_array = re.search(r"^\[ *(\{|$)", text, re.MULTILINE)
    is_closed = re.search(r"^ *\]", text[end:], re.MULTILINE)
    has_a_stump = len(re.findall(r'"avg_ts"\s*:', text)) != len(tests) or text[end:].lstrip().startswith("{")
    if has_a_stump or (is_an_array and not is_closed):
        raise cut_off("llama-bench's JSON")
    return reading_of(tests)


def _is_csv_header(line: str) -> bool:
    return "avg_ts" in line.lower() and {"build_commit", "avg_ts"} <= set(folded(cells_of(line)))


def recognises_csv(lines: Sequence[str]) -> bool:
    return any(map(_is_csv_header, lines))


def read_csv(lines: Sequence[str]) -> Reading:
    _check_success(lines)
    tests, summaries, header, delimiter = [], [], list[str](), ","
    for line in lines:
        if _is_csv_header(line):
            delimiter = delimiter_of(line)
            header = folded(cells_of(line, delimiter))
        elif header and (line.startswith('"') or line.count(delimiter) > len(header) // 2):
            if len(cells := cells_of(line, delimiter)) != len(header):
                raise cut_off(f"the row {quote(line)}")
            row: dict[str, Any] = unique_keys(list(zip(header, cells, strict=True)))
            if statistic_named(row["build_commit"]):
                summaries.append(quote(line))
                continue
            row |= {key: whole_number(row[key]) for key in _COUNTS if key in row}
            tests.append(_test(row | {"avg_ts": number(row["avg_ts"])}))
    return replace(reading_of(tests), warnings=left_out(summaries, "rows that summarise others"))


def _cells(line: str) -> list[str]:
    """Of Markdown, also quoted or in bold, or of a table that was copied from a browser."""
    line = _REMARK.sub("|", line)
    cells = line.lstrip("> ").strip("|").split("|") if "|" in line else line.split("\t")
    return [" ".join(cell.split()).strip("*`") for cell in cells]


def _is_table_header(line: str) -> bool:
    return "t/s" in line.lower() and {"model", "test", "t/s"} <= set(folded(_cells(line)))


def recognises_table(lines: Sequence[str]) -> bool:
    return any(map(_is_table_header, lines))


def _table_row(header: Sequence[str], line: str) -> dict[str, Any]:
    if len(cells := _cells(line)) != len(header):
        raise cut_off(f"the row {quote(line)}")
    row: dict[str, Any] = unique_keys([pair for pair in zip(header, cells, strict=True) if pair[0]])
    test, rate = _TEST.fullmatch(row["test"].lower()), _RATE.fullmatch(row["t/s"])
    if not (test and row["test"]):
        raise refusal(
            f"the test {quote(row['test'])} is none of pp512, tg128, pp512+tg128 and tg128 @ d512; remove its row"
        )
    if not rate:
        raise refusal(f"the rate {quote(row['t/s'])} is not as llama-bench prints it; copy its row again")
    if size := _PARAMETERS.fullmatch(row.pop("params", "").lower()):
        row["model_n_params"] = round(number(size[1]) * {"m": 1e6, "b": 1e9}[size[2]])
    return row | test.groupdict("0") | {"avg_ts": number(rate[1])}


def read_table(lines: Sequence[str]) -> Reading:
    """A file may hold several tables. A line `build:` ends those above it."""
    _check_success(lines)
    tests, rows, strays, header = list[Test](), list[dict[str, Any]](), [], None
    for line, following in zip_longest((each.lstrip("> ") for each in lines), lines[1:], fillvalue=""):
        if _is_table_header(line):
            header = folded(_cells(line))
        elif build := _BUILD.match(line):
            tests += [_test(row | {"build_commit": build[1], "build_number": build[2]}) for row in rows]
            rows = []
        elif _RULE.fullmatch(line):
            continue
        elif _MENTIONS_A_TEST.search(line):
            if header:
                rows.append(_table_row(header, line))
            else:
                strays.append(quote(line))
        elif "|" in following and _RULE.fullmatch(following.lstrip("> ")):
            header = None  # Another tool's table begins.
        elif header and line.startswith("|"):
            rows.append(_table_row(header, line))
    reading = reading_of(tests + list(map(_test, rows)))
    reading.warnings += left_out(strays, "rows that are not under llama-bench's header")
    if rows:
        message = (
            "the table lacks its last line, `build: ...`, so the build is unknown and rows may be missing"
        )
        reading.warnings.append(Notice(code="no_end_mark", message=message))
    return reading
