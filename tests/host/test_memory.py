from types import SimpleNamespace

import pytest

from app.host import memory


@pytest.fixture
def job(monkeypatch):
    """Three processes under a limit of 200, with the resident and the proportional size of each."""
    job = SimpleNamespace(sizes=dict.fromkeys((1, 2, 3), (100, 50)), costly_reads=0, now_s=0)

    def proportional_bytes(pid):
        job.costly_reads += 1
        return job.sizes[pid][1]

    monkeypatch.setattr(memory, "resident_bytes", lambda pid: job.sizes[pid][0])
    monkeypatch.setattr(memory, "proportional_bytes", proportional_bytes)
    monkeypatch.setattr(memory, "time", SimpleNamespace(monotonic=lambda: job.now_s))
    limit = memory.MemoryLimit(200)
    job.is_over = lambda: limit.is_exceeded_by(list(job.sizes))
    return job


def test_the_costly_count_is_not_made_while_resident_sizes_fit(job):
    del job.sizes[3]
    assert (job.is_over(), job.costly_reads) == (False, 0)


def test_the_costly_count_is_not_repeated_until_growth_could_pass_the_limit(job):
    assert not job.is_over()
    job.sizes[1] = 150, 100
    assert (job.is_over(), job.costly_reads) == (False, 3)
    job.sizes[1] = 151, 101
    assert job.is_over()


def test_growth_is_seen_although_another_process_ends(job):
    assert not job.is_over()
    job.sizes = {1: (200, 175), 2: (100, 75)}
    assert job.is_over()


def test_copies_of_shared_pages_are_seen_at_the_next_count(job):
    assert not job.is_over()
    job.sizes, job.now_s = dict.fromkeys(job.sizes, (100, 100)), memory.RECOUNT_INTERVAL_S
    assert job.is_over()
