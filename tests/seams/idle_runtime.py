"""A runtime that does nothing."""

import numpy as np

from app.runtimes.protocol import UNTIMED, Session
from benchd.catalog import TensorShape
from benchd.latency import RuntimeInfo

INFO = RuntimeInfo(name="idle", version="1")


class Idle(Session):
    def invoke(self):
        pass

    def write(self, position, values):
        self.values = values

    def read(self, position):
        return np.array(self.values)

    def inputs(self):
        return [TensorShape(name="x", shape=list(self.values.shape), dtype="float32")]

    outputs = inputs


def load(request, phase=UNTIMED):
    with phase("create"):
        return Idle()
