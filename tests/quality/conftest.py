import pytest

from tests.support import classifiers


@pytest.fixture(scope="session")
def shop(sqlite_server):
    """A server that has the classifier in all of its forms, and a dataset for it."""
    for name, content in {
        "float.tflite": classifiers.tflite(),
        "int8.tflite": classifiers.int8(),
        "ruined.tflite": classifiers.int8(classifiers.WEIGHTS[:, ::-1]),
        "nan.tflite": classifiers.tflite(classifiers.WITH_NAN),
        "retrained.tflite": classifiers.tflite(classifiers.RETRAINED),
        "float.onnx": classifiers.onnx(),
        "nan.onnx": classifiers.onnx(classifiers.WITH_NAN),
    }.items():
        sqlite_server.put(name, content)
    inputs, labels = classifiers.labelled()
    sqlite_server.put("val.npz", classifiers.npz(x=inputs, labels=labels), "files")
    sqlite_server.put("unlabelled.npz", classifiers.npz(x=inputs), "files")
    return sqlite_server
