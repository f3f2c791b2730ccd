"""Inputs with which the fuzzer once made a reader raise. Each is named after its reader."""

import contextlib
from pathlib import Path

import pytest

from app.errors import InvalidError
from tests.support.readers import READERS


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).with_name("findings").iterdir()), ids=lambda path: path.name
)
def test_a_finding_is_refused_or_its_damage_is_reported(path):
    reader, content = path.name.partition(".")[0], path.read_bytes()
    with contextlib.nullcontext() if reader == "recorder" else pytest.raises(InvalidError):
        assert "damaged_log" in [each.code for each in READERS[reader].read(content).warnings]
