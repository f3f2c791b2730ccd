"""A model's latency, from the prices of its operators."""

import json
import math
import statistics
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence

from app.analysis.costs.calibration import Calibration
from app.analysis.costs.fitting import CostModel
from app.analysis.costs.table import SeriesKey, Table, lookup
from app.analysis.costs.validation import CONFIDENCE, Validation, factor
from app.errors import InvalidError
from app.models.features import Features
from app.models.operators import OperatorFacts
from benchd import Device, Notice, Prediction, PredictionRequest
from benchd.costs import UNKNOWN, UNSUPPORTED, Basis, PredictedOperator, backend_id

_COVERED = Basis.MEASURED, Basis.FITTED, Basis.TABLE
_NEGLIGIBLE = 0.05
"""The share of the time in extrapolated operators that still leaves the interval closed."""


def _likenesses(each: Features) -> list[Hashable]:
    """What two operators may have in common, the most first."""
    kind = each.type, each.dtype, each.kernel
    return [each._replace(fused=False), each.coarse, (*kind, each.variant), kind]


class _Backend:
    def __init__(self, name: str, calibrations: Sequence[Calibration], table: Table) -> None:
        """Only calibrations with the newest one's version of the runtime count."""
        self._name, self._table = name, table
        self.calibrations = [
            each
            for each in calibrations
            if (each.runtime_version, each.rewriter)
            == (calibrations[0].runtime_version, calibrations[0].rewriter)
        ]
        self.is_software = any(each.software for each in self.calibrations)
        self.model = CostModel(self.calibrations)
        self.validation = Validation(self.model, self.calibrations)
        self._in_context = self.validation.in_context()
        taken = [each.features for each in self.model.samples]
        self._series = {(each.type, each.quant) for each in taken}
        refused = (each for found in self.calibrations for each in found.refused)
        self._is_refused = {key: True for each in refused for key in _likenesses(each)}
        self._is_refused |= {key: False for each in taken for key in _likenesses(each)}

    def _table_us(self, each: Features) -> int:
        return lookup(self._table.get(SeriesKey(self._name, each.type, each.quant), {}), each.size_bytes)

    def refuses(self, each: Features) -> bool:
        """The table's mark holds for a whole type, so what is known of this very operator or its kind comes first."""
        for key in _likenesses(each):
            if key in self._is_refused:
                return self._is_refused[key]
        return self._table_us(each) == UNSUPPORTED

    def price(self, each: Features) -> tuple[float | None, Basis]:
        if self.refuses(each) or not each.can_be_priced:
            return None, Basis.UNKNOWN
        time_us, basis = self.model.price(each)
        if each.fused and self.model.knows_fusion:
            return 0, basis if basis in _COVERED else Basis.FITTED
        # A series that a calibration wrote may be about another type of data.
        is_foreign = (each.type, each.quant) not in self._series
        if basis not in _COVERED and is_foreign and (from_table := self._table_us(each)) != UNKNOWN:
            return from_table, Basis.TABLE
        return time_us and time_us * self._in_context, basis


def predict(
    asked: PredictionRequest,
    operators: Sequence[tuple[OperatorFacts, Features]],
    calibrations: Mapping[Device, Sequence[Calibration]],
    table: Table,
    rewriter: str | None = None,
) -> Prediction:
    """`rewriter` is what made these operators of the model's own, as in `Calibration`."""
    if (stored := calibrations[asked.device]) and stored[0].rewriter != rewriter:
        raise InvalidError(
            "other_rewriter",
            f"pool: {asked.pool!r} was calibrated with {stored[0].rewriter}, but this server has {rewriter}, which"
            " makes other operators of a model; calibrate again with the server's version and kind of CPU, or run"
            " the model",
        )
    backends = {
        device: _Backend(backend_id(asked.runtime, device, asked.threads), found, table)
        for device, found in calibrations.items()
    }
    own, rows = backends[asked.device], []
    for facts, features in operators:
        device = Device.CPU if own.refuses(features) else asked.device
        time_us, basis = backends[device].price(features)
        about = {"index": facts.index, "type": facts.type, "name": facts.name, "macs": facts.macs}
        rows.append(
            PredictedOperator(
                **about,
                dtype=features.dtype,
                bytes=features.size_bytes,
                device=device,
                basis=basis,
                predicted_us=time_us,
            )
        )
    described = [features for _, features in operators]
    pairs = list(zip(described, rows, strict=True))
    if not any(
        row.device == asked.device and row.predicted_us is not None for each, row in pairs if not each.fused
    ):
        raise _unanswerable(asked, own, described, rows)

    def among(*bases: Basis) -> list[PredictedOperator]:
        return [row for row in rows if row.basis in bases]

    total_us = own.model.call_us + _sum_us(rows)
    generic_us = _sum_us(row for row in among(Basis.GENERIC) if row.device == asked.device)
    errors = own.validation.errors()
    # The held-out models may have few of this model's kinds of operator, so those kinds' own errors are added.
    shares = (
        (features, row.predicted_us / total_us)
        for features, row in pairs
        if row.predicted_us and row.basis == Basis.FITTED and row.device == asked.device
    )
    usual = factor(errors, own.model.spread(shares))
    generic_dtypes = {row.dtype for row in among(Basis.GENERIC)}
    generic_errors = own.validation.generic_errors(generic_dtypes) if generic_us else []
    generic = factor(generic_errors) if generic_us else 1
    # No held-out error covers these, so they count as nothing in the lower end and leave the upper one open.
    unchecked = [
        row for row in rows if row.basis in (Basis.TABLE, Basis.UNKNOWN) or row.device != asked.device
    ]
    beyond = own.model.beyond_reach(described)
    far = [row for each, row in pairs if each in beyond and row.predicted_us and row.device == asked.device]
    far = far if _sum_us(far) > _NEGLIGIBLE * total_us else []
    sure_us = max(total_us - generic_us - _sum_us(unchecked), 0)
    return Prediction(
        model=asked.model,
        pool=asked.pool,
        backend=asked.backend,
        predicted_ms=total_us / 1000,
        low_ms=usual and (sure_us + (generic_us / generic if generic else 0)) / usual / 1000,
        high_ms=(sure_us + generic_us * generic) * usual / 1000
        if usual and generic and not unchecked and not far
        else None,
        confidence=CONFIDENCE,
        held_out=len(errors),
        coverage=_coverage(rows, generic_errors),
        operators=rows,
        unknown_operators=sorted({row.type for row in among(Basis.UNKNOWN)}),
        software=own.is_software,
        warnings=_doubts(asked, own, pairs, far),
    )


def _sum_us(rows: Iterable[PredictedOperator]) -> float:
    return sum(row.predicted_us or 0 for row in rows)


def _coverage(rows: Sequence[PredictedOperator], generic_errors: Sequence[float]) -> float:
    """An operator with no price counts as the slowest that has one, or by its bytes if that gives more."""
    priced = [row for row in rows if row.predicted_us is not None]
    slowest_us = max(row.predicted_us or 0 for row in priced)
    per_byte_us = _sum_us(priced) / max(sum(row.bytes for row in priced), 1)
    unknown_us = sum(max(slowest_us, row.bytes * per_byte_us) for row in rows if row.predicted_us is None)
    # A generic price can be far too low, so it counts by the mean of measured ÷ priced.
    shortfall = max(statistics.fmean(map(math.exp, generic_errors or [0])), 1)
    generic_us = shortfall * _sum_us(row for row in rows if row.basis == Basis.GENERIC)
    covered_us = _sum_us(row for row in rows if row.basis in _COVERED)
    return covered_us / (covered_us + generic_us + unknown_us) if covered_us else 0


def _listing(rows: Iterable[PredictedOperator]) -> str:
    counts = Counter(f"{row.type} ({row.dtype})" for row in rows)
    return ", ".join(f"{count} {kind}" for kind, count in counts.most_common(12))


def _unanswerable(
    asked: PredictionRequest, own: _Backend, operators: Sequence[Features], rows: Sequence[PredictedOperator]
) -> InvalidError:
    if rows and all(row.device != asked.device for row in rows):
        return InvalidError(
            "device_unused", f"device: {asked.backend} takes none of these operators; use the CPU"
        )
    job = {"kind": "calibrate"} | asked.model_dump(
        mode="json", include={"pool", "device", "runtime", "threads"}, exclude_defaults=True
    )
    flags = "".join(f" --{key} {value}" for key, value in job.items() if key not in ("kind", "pool"))
    fix = f"first run the job {json.dumps(job)}, or `benchd calibrate{flags}`"
    if not any(each.can_be_priced for each in operators):
        fix = "no calibration can help, since the file does not show how much work they do; run the model"
    elif any(each.is_generated for each in own.calibrations):
        fix = "the built-in grid lacks them, so calibrate a model that has them, or run this one"
    return InvalidError(
        "no_measurements",
        f"pool: {asked.pool!r} has no measurements on {asked.backend} that bear on this model's operators"
        f" ({_listing(rows)}); {fix}",
    )


def _doubts(
    asked: PredictionRequest,
    own: _Backend,
    pairs: Sequence[tuple[Features, PredictedOperator]],
    far: Sequence[PredictedOperator],
) -> list[Notice]:
    rows, fix = [row for _, row in pairs], "calibrate a model that has them"
    can_help = all(each.can_be_priced for each, _ in pairs)
    last_fix = (
        f"{fix}, or run this one" if can_help else "run the model, since no calibration can price them all"
    )
    by_basis = {
        Basis.UNKNOWN: f"no price, so the prediction leaves them out and has no upper end; {last_fix}",
        Basis.GENERIC: f"never measured, so priced like other operators on that type of data; {fix}",
        Basis.TABLE: f"priced from the table by size alone, with no known error; {fix}",
    }
    doubts = {
        f"{basis}_operators": f"{listed}: {words}"
        for basis, words in by_basis.items()
        if (listed := _listing(row for row in rows if row.basis == basis))
    }
    if far:
        doubts["extrapolated"] = (
            f"{_listing(far)}: nothing near their size was timed, so the prediction has no upper end;"
            " calibrate a model of this size, or run this one"
        )
    if moved := [row for row in rows if row.device != asked.device]:
        doubts["partly_delegated"] = (
            f"the {asked.device} refuses {_listing(moved)}; they are priced on the CPU, without the hand-overs"
        )
    if own.is_software:
        doubts["software_device"] = f"{asked.backend} is a software device: its times are not a real one's"
    if own.calibrations and not own.validation.rests_on_real_models:
        doubts["few_models"] = (
            "fewer than three real models were calibrated, so the interval may be too narrow;"
            " calibrate some like this one"
        )
    return [Notice(code=code, message=message) for code, message in doubts.items()]
