"""Questions about an uploaded file, each answered by a child process under a time and a memory limit."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from app import models, runtimes
from app.errors import InvalidError, RunError
from app.executor.children import ChildDiedError, Children
from app.host.messages import Entry
from app.measure.inputs import ModelInputs
from app.messages import LocalFile, Outcome
from app.models.features import Features
from app.models.operators import OperatorFacts
from app.runtimes.protocol import Load
from benchd import Check, ImportJob
from benchd.catalog import ModelFacts

_AT_ONCE = 2


class Inspector:
    def __init__(self, children: Children, timeout_s: float) -> None:
        self._children = children
        self._timeout_s = timeout_s
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def facts(self, path: Path) -> ModelFacts:
        format = models.recognised(await asyncio.to_thread(models.read_head, path))
        formats = [format.name] if format else []
        try:
            return cast(ModelFacts, await self._ask("measure.inspection:inspect_model", formats, path))
        except RunError as error:
            raise InvalidError("invalid_model", f"the file cannot be read as a model: {error}") from None

    async def read_input_files(self, input_sets: Sequence[ModelInputs]) -> list[ModelInputs]:
        try:
            return cast(
                list[ModelInputs], await self._ask("measure.inspection:read_input_files", [], input_sets)
            )
        except RunError as error:
            raise InvalidError("invalid_input", f"inputs: a file cannot be read: {error}") from None

    async def array_names(self, path: Path) -> list[str]:
        try:
            return cast(list[str], await self._ask("measure.inspection:array_names", [], path))
        except RunError as error:
            raise InvalidError("invalid_input", f"it cannot be read: {error}") from None

    async def read_dataset(self, file: LocalFile, check: Check, model_inputs: ModelInputs) -> bool:
        """Returns whether it has labels."""
        try:
            return cast(bool, await self._ask("measure.inspection:has_labels", [], file, check, model_inputs))
        except RunError as error:
            raise InvalidError("invalid_dataset", f"check.dataset: it cannot be read: {error}") from None

    async def read_import(self, job: ImportJob, files: Mapping[str, LocalFile]) -> tuple[str | None, Outcome]:
        try:
            return cast(tuple[str | None, Outcome], await self._ask("kinds.imports:read", [], job, files))
        except RunError as error:
            raise InvalidError("invalid_import", f"the file cannot be read: {error}") from None

    async def features(self, request: Load) -> list[tuple[OperatorFacts, Features]]:
        try:
            return cast(
                list[tuple[OperatorFacts, Features]],
                await self._ask("kinds.calibrate.features:read_features", ["tflite"], request),
            )
        except RunError as error:
            raise InvalidError("invalid_model", f"model: its operators cannot be read: {error}") from None

    async def shape_error(self, format: str, request: Load) -> str | None:
        try:
            return cast(
                str | None, await self._ask("measure.inspection:shape_error", [format], format, request)
            )
        except RunError:
            return None  # The shapes may be innocent. The job will fail with its cause and a log.

    async def _ask(self, function: str, formats: Sequence[str], *arguments: object) -> Any:
        """`formats` are those of the models that it will open."""
        preload = runtimes.preload_for(formats) if formats else None
        try:
            async with self._turns, asyncio.timeout(self._timeout_s):
                return await self._children.call(Entry(f"app.{function}", *arguments, preload=preload))
        except ChildDiedError as died:
            raise died.exit.error("inspector", "reading it") from None
        except TimeoutError:
            raise RunError(
                "timeout",
                f"reading it took over {self._timeout_s:g} s; export it again,"
                " or raise BENCHD_INSPECTION_TIMEOUT_S",
            ) from None
