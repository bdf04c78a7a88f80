"""Small models on disk, and what a folder holds."""

import numpy as np
import onnx

from harness.onnx_text import parse


def scaling(path, factor=1.0, weights=None):
    """y = factor * x. `weights` names its external data."""
    model = parse("g (float[1,32] x) => (float[1,32] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(32, dtype=np.float32) * factor, "w"))
    onnx.save(model, path, save_as_external_data=weights is not None, location=weights)
    return path


def contents(folder):
    """Each file's bytes, and each link's target."""
    paths = (path for path in folder.rglob("*") if path.is_symlink() or path.is_file())
    return {
        str(path.relative_to(folder)): path.readlink() if path.is_symlink() else path.read_bytes() for path in paths
    }
