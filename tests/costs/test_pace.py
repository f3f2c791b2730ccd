from app.kinds.calibrate.pace import Pace


class Network:
    """On its own clock. After other work it is slow at first, as one that has lost the caches."""

    def __init__(self):
        self.now_ns, self.usual_ns, self.runs_since_other_work = 0, 250_000, 0

    def __call__(self):
        self.now_ns += self.usual_ns + 20_000 * max(10 - self.runs_since_other_work, 0)
        self.runs_since_other_work += 1

    def other_work(self, ms):
        self.now_ns, self.runs_since_other_work = self.now_ns + ms * 10**6, 0


def test_the_work_before_a_reading_does_not_show_in_it_but_a_slower_machine_does():
    pace = Pace([network := Network()], lambda: network.now_ns)
    assert pace.now_us() == 250
    network.usual_ns *= 2
    network.other_work(50)
    assert pace.now_us() == 500


def test_readings_take_a_fifth_of_the_time_at_most():
    pace = Pace([network := Network()], lambda: network.now_ns)
    for _ in range(1000):
        pace.now_us()
        network.other_work(1)
    assert 1.2e9 < network.now_ns <= 1.25e9


def test_without_references_the_pace_never_changes():
    assert Pace([]).now_us() == 1
