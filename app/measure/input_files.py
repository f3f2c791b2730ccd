"""Users' input files: .npy, .npz, raw tensors and images. Only child processes open them."""

import math
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.errors import InvalidError
from app.measure import feeds
from app.measure.feeds import invalid_input
from app.messages import LocalFile
from app.models.foreign import zipped_names
from benchd import InputSpec
from benchd.catalog import TensorInfo
from benchd.fields import quote, suggest

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm"}
IMAGE_FORMATS = ["JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM"]
MODES = {1: "L", 3: "RGB", 4: "RGBA"}


class Reading(NamedTuple):
    values: NDArray[Any]
    """As the tensor stores them."""
    source: str
    words: str


def _unreadable(kind: str, function: str) -> InvalidError:
    return invalid_input(
        f"the file is not a whole {kind} file of plain values; write it with numpy.{function}"
    )


def array_names(path: Path) -> list[str]:
    names = [name.removesuffix(".npy") for name in zipped_names(path) if name.endswith(".npy")]
    if not names:
        raise _unreadable(".npz", "savez")
    return names


def _archived(path: Path, tensor: TensorInfo, wanted: str | None) -> tuple[str, NDArray[Any]]:
    names = array_names(path)
    choices = (
        [wanted] if wanted else [tensor.signature_name, tensor.name, *(names if len(names) == 1 else [])]
    )
    if not (name := next((choice for choice in choices if choice in names), None)):
        missing = wanted or tensor.label
        raise invalid_input(f"the file has no array {quote(missing)}; set `array`: {suggest(missing, names)}")
    try:
        with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as member:
            return name, np.lib.format.read_array(member, allow_pickle=False)
    except Exception:  # As in `_mapped`, and each compressor has errors of its own.
        raise _unreadable(".npz", "savez") from None


def _mapped(path: Path) -> NDArray[Any]:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except Exception:  # numpy's header parser lets tokeniser and syntax errors through
        raise _unreadable(".npy", "save") from None


def _array(values: NDArray[Any], tensor: TensorInfo, shape: list[int] | None, words: str) -> Reading:
    feeds.check_array(values, tensor)
    if shape not in (None, list(values.shape)):
        raise InvalidError(
            "invalid_shape", f"`shape` is {shape} but the file's is {list(values.shape)}; leave `shape` out"
        )
    stored = feeds.from_array(values, tensor)
    if stored.dtype.name != values.dtype.name:
        words += f", {'quantised' if tensor.quantization else 'converted'} from {values.dtype.name}"
        if clipped := feeds.saturated_share(values, tensor):
            words += f"; {clipped:.1%} of its values lie outside what the tensor holds, and are clipped"
    return Reading(stored, "array", words)


def read(
    file: LocalFile, tensor: TensorInfo, spec: InputSpec, shape: list[int], unset: Sequence[int]
) -> Reading:
    """`shape` is the input's shape without the file. An image may change its `unset` axes."""
    with file.path.open("rb") as content:
        head = content.read(6)
    suffix, dtype, size = Path(file.name).suffix.lower(), feeds.element_type(tensor), file.path.stat().st_size
    raw_size = math.prod(shape) * dtype.itemsize
    if head.startswith(b"PK\x03\x04") or suffix == ".npz":
        name, values = _archived(file.path, tensor, spec.array)
        reading = _array(values, tensor, spec.shape, f"the array {name!r} of {file.name}")
    elif spec.array:
        raise invalid_input("`array` is for a .npz file, which this is not; leave it out")
    elif head == np.lib.format.MAGIC_PREFIX or suffix == ".npy":
        reading = _array(_mapped(file.path), tensor, spec.shape, f"the array in {file.name}")
    elif size == raw_size and suffix not in IMAGE_SUFFIXES and dtype.kind != "S":
        values = np.memmap(file.path, dtype.newbyteorder("<"), "r").reshape(shape)
        reading = Reading(values, "raw", f"the bytes of {file.name}, as they are")
    elif found := picture(file.path):
        return image(found, file.name, tensor, spec, shape, unset)
    else:
        raw = (
            ""
            if dtype.kind == "S"
            else f", and as raw {tensor.dtype} {shape} it needs {raw_size:,} bytes, not {size:,}"
        )
        raise invalid_input(
            f"the file is no .npy, .npz or image{raw}; save it with numpy.save, or give its `shape`"
        )
    if spec.pixel_range:
        raise invalid_input("`pixel_range` is for an image, which this is not; leave it out")
    return reading


def picture(path: Path | IO[bytes]) -> Any:
    """None if the file is no image."""
    # Few jobs need it, and it would count as their memory.
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        with Image.open(path, formats=IMAGE_FORMATS) as opened:
            upright = ImageOps.exif_transpose(opened)
    except UnidentifiedImageError:
        return None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise invalid_input(
            f"the image cannot be read ({error}); save it again, as a smaller PNG or JPEG"
        ) from None
    if upright.mode in ("I", "F"):
        raise invalid_input(
            "the image has 32 bits a pixel, in no known range; save it with 8 or 16, or as a .npy file"
        )
    # Converting 16-bit grey would clip it to white.
    return (
        Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
        if upright.mode.startswith("I;")
        else upright
    )


def image_axes(tensor: TensorInfo, shape: list[int], unset: Sequence[int]) -> tuple[int, int, int | None]:
    """Those of the height, the width and the channels."""
    rank = len(shape)
    if tensor.dtype not in ("string", "bool") and 0 not in shape:
        named = [axis for axis, name in enumerate(tensor.dimension_names) if "chan" in (name or "").lower()]
        sized = [
            axis for axis in (rank - 1, rank - 3) if rank >= 3 and axis not in unset and shape[axis] in MODES
        ]
        channels = next(iter(named + sized), None)
        if channels == rank - 1 >= 2:
            return rank - 3, rank - 2, channels
        if channels == rank - 3 or (channels is None and rank == 2 and shape[0] > 1):
            return rank - 2, rank - 1, channels
    raise invalid_input(
        f"the file is an image, but {tensor.name!r} is {tensor.dtype} {shape}, not a picture of 1, 3 or 4 channels;"
        " give its `shape`, or send a .npy file"
    )


def image(
    picture: Any, name: str, tensor: TensorInfo, spec: InputSpec, shape: list[int], unset: Sequence[int]
) -> Reading:
    height, width, channels = image_axes(tensor, shape, unset)
    shape = list(shape)
    for axis, extent in ((height, picture.height), (width, picture.width), (channels, 3)):
        if axis is not None and axis in unset and shape[axis] == 1:
            shape[axis] = extent
    if not (mode := MODES.get(1 if channels is None else shape[channels])):
        raise invalid_input(f"an image has 1, 3 or 4 channels, which {shape} does not; send a .npy file")
    pixels = np.asarray(picture.convert(mode).resize((shape[width], shape[height])))
    if channels is not None:
        pixels = np.moveaxis(np.atleast_3d(pixels), 2, channels - min(height, channels))
    dtype = feeds.element_type(tensor)
    low: float
    high: float
    if dtype.itemsize == 1 and not spec.pixel_range:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = (pixels.astype(np.int16) + low).astype(dtype)
    else:
        low, high = spec.pixel_range or ((0, 1) if dtype.kind == "f" or tensor.quantization else (0, 255))
        real = np.broadcast_to(low + pixels * ((high - low) / 255), shape)
        values = feeds.from_array(real if dtype.kind == "f" or tensor.quantization else np.rint(real), tensor)
    words = f"{name} as {mode} at {shape[width]}x{shape[height]}, with pixels from {low:g} to {high:g}"
    return Reading(np.broadcast_to(values, shape), "image", words)
