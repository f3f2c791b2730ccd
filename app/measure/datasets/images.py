"""A zip of images, with a folder for each class."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from app.measure import input_files
from app.measure.datasets import archives, classes
from app.measure.datasets.archives import Entry
from app.measure.datasets.dataset import MOST_SAMPLE_BYTES, Dataset, Sample, invalid, quoted, spread, within
from app.measure.datasets.pixels import ImageInput
from app.measure.inputs import ModelInputs
from app.wording import counted
from benchd import Check, Notice
from benchd.fields import quote

SUFFIXES = {*input_files.IMAGE_SUFFIXES, ".jfif", ".jpe", ".pbm", ".pnm", ".heic", ".heif", ".avif", ".jxl"}
"""Those that benchd cannot read are here too: to skip such images would change the accuracy."""
_MOST_OPENED = 2_000
"""How many images' headers are checked before any sample is read."""
_NO_IMAGE = "the file is not a whole JPEG, PNG, BMP, GIF, WebP, TIFF or PPM image; convert it, or remove it"


def read(path: Path, entries: Sequence[Entry], check: Check, model_inputs: ModelInputs) -> Dataset:
    files = [each for each in entries if not each.is_folder]
    visible = [each for each in entries if not _is_hidden(each)]
    with zipfile.ZipFile(path) as archive:
        images = [each for each in visible if not each.is_folder and _is_image(archive, each)]
        if not images:
            raise invalid(
                f"the zip has no images, only {quoted([each.name for each in files])}; zip images in a folder for"
                " each class, or save arrays with numpy.savez"
            )
        labels, warnings = classes.labelled(images, visible, check.classes, model_inputs.signature.outputs)
        chosen = spread(len(images), check.samples)
        _check_files(archive, [images[at] for at in chosen])
        target = ImageInput(_picture(archive, images[0]), check, model_inputs)

    def samples() -> Iterator[Sample]:
        with zipfile.ZipFile(path) as archive:
            for at in chosen:
                values = target.values(_picture(archive, images[at]))
                yield Sample({target.position: values}, labels[at] if labels else None)

    if skipped := sorted({each.name for each in files} - {each.name for each in images}):
        message = f"skipped {counted(len(skipped), 'file')} of the dataset, as hidden or no image: {quoted(skipped)}"
        warnings.append(Notice(code="dataset_skipped", message=message))
    shapes, largest_label = {target.position: target.shape}, max(labels) if labels else None
    return Dataset(
        len(chosen), shapes, samples, target.copies, largest_label, True, warnings + target.warnings
    )


def _is_hidden(entry: Entry) -> bool:
    return any(part.startswith(".") for part in (*entry.folders, entry.file_name))


def _is_image(archive: zipfile.ZipFile, entry: Entry) -> bool:
    """By its extension, or by its content if it has none."""
    return entry.suffix in SUFFIXES or (not entry.suffix[1:].isalpha() and _has_image_header(archive, entry))


def _has_image_header(archive: zipfile.ZipFile, entry: Entry) -> bool:
    from PIL import Image  # Few jobs need it, and it would count as their memory.

    with archives.opened(archive, entry) as content:
        try:
            Image.open(content, formats=input_files.IMAGE_FORMATS).close()
        except Exception:  # Each of Pillow's readers has errors of its own.
            return False
    return True


def _check_files(archive: zipfile.ZipFile, images: Sequence[Entry]) -> None:
    opened = set(spread(len(images), _MOST_OPENED))
    for at, each in enumerate(images):
        _check_size(each)
        if at in opened and not _has_image_header(archive, each):
            _picture(archive, each)  # It gives the cause.


def _check_size(entry: Entry) -> None:
    if not entry.info.file_size:
        raise invalid(f"{quote(entry.name)} is empty; replace it, or remove it")
    if entry.info.file_size > MOST_SAMPLE_BYTES:
        raise invalid(
            f"{quote(entry.name)} has {entry.info.file_size:,} bytes, and the limit for an image is"
            f" {MOST_SAMPLE_BYTES // 2**20} MiB; save it smaller"
        )


def _picture(archive: zipfile.ZipFile, entry: Entry) -> Any:
    _check_size(entry)
    with archives.opened(archive, entry) as content:
        encoded = io.BytesIO(content.read(entry.info.file_size))
    with within(quote(entry.name)):
        if (picture := input_files.picture(encoded)) is None:
            raise invalid(_NO_IMAGE)
    return picture
