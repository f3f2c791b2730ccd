import pytest

from app.host.cpus import clusters
from app.kinds.scenario.layout import lay_out_workers
from benchd import Device, parse_job

BASE = {"models": [{"graph": "m"}], "schedulers": ["round_robin"], "execution_mode": "stream"}


def laid_out(sysfs, khz=(0, 0), devices=(Device.CPU,), allowed=None, **keys):
    for cpu, top in enumerate(khz):
        (folder := sysfs / f"cpu{cpu}" / "cpufreq" / "stats").mkdir(parents=True, exist_ok=True)
        if top and cpu % 2:
            (folder / "time_in_state").write_text(f"300000 9\n{top} 5\n400000 1\n")
            (folder.parent / "cpuinfo_max_freq").write_text("9999999\n")
        elif top:
            (folder.parent / "cpuinfo_max_freq").write_text(f"{top}\n")
    return lay_out_workers(
        parse_job(BASE | keys),
        set(devices),
        frozenset(allowed or range(len(khz))),
        by_cluster=clusters(sysfs),
    )


@pytest.mark.parametrize(
    ("megahertz", "little", "big", "primary"),
    [
        ([0, 0], None, {0, 1}, None),
        ([1500, 1500, 1500], None, {0, 1, 2}, None),
        ([1800, 1800, 2400, 2400], {0, 1}, {2, 3}, None),
        ([1785, 1785, 2419, 2419, 2841], {0, 1}, {2, 3}, {4}),
    ],
    ids=["no cpufreq", "one cluster", "two clusters", "three clusters"],
)
def test_clusters_come_from_cpufreq_and_an_empty_one_means_all(tmp_path, megahertz, little, big, primary):
    for mask, cpus in {"little": little, "Big": big, "PRIMARY": primary}.items():
        layout = laid_out(tmp_path, [1000 * each for each in megahertz], cpu_masks=mask)
        assert layout.workers[0].cpus == layout.planner_cpus == (cpus or set(range(len(megahertz))))
        assert [warning.code for warning in layout.warnings] == ([] if cpus else ["empty_cluster"])


def test_masks_stay_within_the_cpus_that_the_process_may_use(tmp_path):
    workers = [{"device": "CPU", "cpu_masks": mask} for mask in ("BIG", [0, 3])]
    layout = laid_out(tmp_path, [10**6, 10**6, 2 * 10**6, 2 * 10**6], allowed=[0, 1, 2], workers=workers)
    assert [worker.cpus for worker in layout.workers] == [{2}, {0}]


def test_ids_follow_the_list_then_the_defaults_and_do_not_shift(tmp_path):
    workers = [{"device": "DSP"}, {"device": "NPU"}, {"device": "npu"}]
    machine = Device.CPU, Device.GPU, Device.NPU
    layout = laid_out(tmp_path, devices=machine, workers=workers)
    assert [(worker.id, worker.device) for worker in layout.workers] == [
        (1, "NPU"),
        (2, "NPU"),
        (3, "CPU"),
        (4, "GPU"),
    ]
    assert layout.missing == {0: Device.DSP}
    assert len(laid_out(tmp_path, devices=machine, workers=workers, default_workers=False).workers) == 2


def test_a_worker_inherits_what_it_does_not_set(tmp_path):
    own = {"device": "CPU", "num_threads": 3, "cpu_masks": [0], "profile_copy_computation_ratio": 7}
    workers = [own, {"device": "DSP", "emulate": {}, "num_threads": 0}]
    layout = laid_out(
        tmp_path, workers=workers, num_threads=2, cpu_masks=[1], profile_copy_computation_ratio=[1, 2, 3, 4]
    )
    assert [(worker.threads, worker.cpus, worker.copy_ratio) for worker in layout.workers] == [
        (3, {0}, 7),
        (2, {1}, 3),
    ]


@pytest.mark.parametrize(("mhz", "equal"), [((0, 0), True), ((1500, 1500), True), ((1000, 2000), False)])
def test_pinned_workers_are_equal_only_within_a_cluster(tmp_path, mhz, equal):
    workers = [{"device": "CPU", "cpu_masks": [cpu]} for cpu in (0, 1)]
    first, second = laid_out(tmp_path, [1000 * each for each in mhz], workers=workers).workers
    assert (first.clusters == second.clusters) == equal
