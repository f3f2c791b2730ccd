"""A model format whose files read `WIDTH 8`: one input and one output of that width."""

from benchd.catalog import ModelFacts, Signature, TensorInfo


def facts(path):
    shape = [1, int(path.read_text().split()[1])]
    tensors = [
        TensorInfo(
            name="x",
            signature_name=None,
            shape=shape,
            shape_signature=shape,
            dtype="float32",
            quantization=None,
        )
    ]
    signature = Signature(name=None, subgraph=0, inputs=tensors, outputs=tensors)
    return ModelFacts(
        format="width", signatures=[signature], inputs=tensors, outputs=tensors, operators=[], warnings=[]
    )
