"""How a step reads and writes a tensor, and learns its shape and scale. The tips `views` and `facts` act here."""

from collections.abc import Callable, Sequence, Set
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.runtimes.protocol import Borrower, Session
from benchd.catalog import TensorInfo
from benchd.pipeline import Tip

Array = NDArray[Any]
Fetch = Callable[[], Array]


class TensorFacts(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    scale: Any = None
    zero_point: Any = None
    limits: tuple[int, int] = (0, 0)

    @classmethod
    def of(cls, tensor: TensorInfo, shape: Sequence[int]) -> "TensorFacts":
        dtype = np.dtype(tensor.dtype)
        if not (stored := tensor.quantization):
            return cls(tuple(shape), dtype)
        layout = [-1] + [1] * (len(shape) - stored.axis - 1)
        scale, zero_point = (
            np.float32(each[0]) if len(each) == 1 else np.array(each, np.float32).reshape(layout)
            for each in (stored.scales, stored.zero_points)
        )
        limits = np.iinfo(dtype)
        return cls(tuple(shape), dtype, scale, zero_point, (limits.min, limits.max))

    def real(self, stored: Array) -> Array:
        if self.scale is None:
            return stored
        values: Array = (stored.astype(np.float32) - self.zero_point) * self.scale
        return values

    def levels(self, real: Array) -> Array:
        """Quantises, but returns floats. Writing them to the tensor converts them."""
        if self.scale is None:
            return real
        values: Array = np.clip(np.rint(real / self.scale) + self.zero_point, *self.limits)
        return values


class Access:
    def __init__(self, session: Session, tips: Set[Tip]) -> None:
        self.session, self._tips = session, tips
        self._borrower = session if isinstance(session, Borrower) else None

    def facts(
        self, tensor: TensorInfo, shape: Sequence[int], position: int, *, output: bool
    ) -> Callable[[], TensorFacts]:
        if Tip.FACTS in self._tips:
            known = TensorFacts.of(tensor, shape)
            return lambda: known
        shape_of = self.session.shape_of
        return lambda: TensorFacts.of(tensor, shape_of(position, output=output))

    def viewer(self, position: int, *, output: bool) -> Fetch | None:
        wanted = Tip.VIEWS in self._tips or self._borrower
        return self.session.viewer(position, output=output) if wanted else None

    def reader(self, position: int) -> Fetch:
        return self.viewer(position, output=True) or partial(self.session.read, position)

    def writer(self, position: int, dtype: str) -> Callable[[Array], None]:
        if view := self.viewer(position, output=False):
            return lambda values: np.copyto(view(), values, "unsafe")
        if dtype == "string":
            return partial(self.session.write, position)
        write = self._borrower.lend if self._borrower else self.session.write
        return lambda values: write(position, np.asarray(values, dtype, "C"))
