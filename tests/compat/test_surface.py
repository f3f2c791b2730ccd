import pytest

from scripts.surface import breaks, recorded, surface


def test_nothing_that_programs_rely_on_is_gone_or_changed():
    assert list(breaks(recorded(), surface())) == []


@pytest.mark.parametrize(
    ("place", "now", "is_a_break"),
    [
        ("GET /jobs > tag", None, True),
        ("benchd run > --threads", None, True),
        ("Status > queued", None, True),
        ("BENCHD_DATA_DIR", None, True),
        ("LatencyResult > mean_ms", "string", True),
        ("LatencyResult > mean_ms", "null | number", True),
        ("benchd.Client.run > job", "str at 2 (required)", True),
        ("LatencyJob > owner", "string (required)", True),
        ("LatencyJob > owner", "string", False),
        ("LatencyJob > model", "string", False),
        ("GET /energy > id", "string (required)", False),
    ],
)
def test_a_removal_or_a_changed_type_is_a_break_but_an_addition_is_not(place, now, is_a_break):
    changed = {key: what for key, what in (recorded() | {place: now}).items() if what}
    assert bool(list(breaks(recorded(), changed))) == is_a_break
