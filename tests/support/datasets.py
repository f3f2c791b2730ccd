"""Datasets as users save them, and models that consist only of their inputs and outputs."""

import io
import zipfile

import numpy as np
from PIL import Image

from app.measure import datasets
from app.measure.inputs import ModelInputs
from app.messages import LocalFile
from benchd import Check, parse_job
from benchd.catalog import ModelFacts, Quantization, TensorInfo


def tensor(shape, dtype="float32", name="x", scale=None, signature_name=None):
    """A name in the shape is a symbolic dimension, and -1 a dynamic one without a name."""
    declared = [-1 if isinstance(extent, str) else extent for extent in shape]
    names = [extent if isinstance(extent, str) else None for extent in shape]
    return TensorInfo(
        name=name,
        signature_name=signature_name,
        shape=[abs(extent) for extent in declared],
        shape_signature=declared,
        dimension_names=names if any(names) else [],
        dtype=dtype,
        quantization=scale and Quantization(scales=[scale], zero_points=[0], axis=0),
    )


def npz(*numbered, **named):
    packed = io.BytesIO()
    np.savez_compressed(packed, *numbered, **named)
    return packed.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def encoded(picture, format="PNG", **options):
    packed = io.BytesIO()
    picture.save(packed, format, **options)
    return packed.getvalue()


def plain(colour, format="PNG", size=(4, 4)):
    return encoded(Image.new("RGB", size, colour), format)


def model_inputs(folder, tensors, output=(1, 3), **job):
    """The job's ref `given` is the image of that name in the folder."""
    outputs = [tensor(output, name="scores")]
    facts = ModelFacts(
        format="tflite", signatures=[], inputs=tensors, outputs=outputs, operators=[], warnings=[]
    )
    given = LocalFile("given.png", "", folder / "given", None)
    files = {"m": LocalFile("m", "", folder, facts), "given": given}
    return ModelInputs.of(parse_job({"model": "m", **job}), files).read_files()


def read(folder, content, *inputs, check=None, **job):
    """Without `content`, it reads the file `dataset` in the folder."""
    if content is not None:
        (folder / "dataset").write_bytes(content)
    file = LocalFile("val", "", folder / "dataset", None)
    return datasets.read(file, Check(dataset="val", **check or {}), model_inputs(folder, list(inputs), **job))


def fed(dataset, position=0):
    return np.array([sample.arrays[position] for sample in dataset.samples()])


def labels(dataset):
    return [sample.label for sample in dataset.samples()]


def warnings(dataset):
    return "\n".join(f"{each.code}: {each.message}" for each in dataset.warnings)
