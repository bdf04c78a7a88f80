"""Runs nets in BVLC Caffe, under its Python 3.6. For each folder named on standard input it answers with a status.

The folder holds net.prototxt and inputs.npz, and gets outputs.npz. If it has no net.caffemodel, Caffe saves one.
"""

import os
import sys
import traceback

import caffe
import numpy as np


def randomize(net):
    rng = np.random.RandomState(0)
    for layer in net.layers:
        for index, blob in enumerate(layer.blobs):
            is_positive = layer.type == "BatchNorm" and index > 0
            blob.data[...] = (
                rng.uniform(0.5, 2, blob.data.shape) if is_positive else rng.uniform(-1, 1, blob.data.shape)
            )


def run():
    net = caffe.Net("net.prototxt", caffe.TEST)
    if os.path.exists("net.caffemodel"):
        net.copy_from("net.caffemodel")
    else:
        randomize(net)
        net.save("net.caffemodel")
    for name, value in np.load("inputs.npz").items():
        net.blobs[name].reshape(*value.shape)
        net.blobs[name].data[...] = value
    net.forward()
    np.savez("outputs.npz", **{name: net.blobs[name].data for name in net.outputs})


def run_in_child(folder):
    """Caffe reports a bad net by aborting."""
    child = os.fork()
    if child:
        return os.waitpid(child, 0)[1]
    try:
        os.chdir(folder)
        os.dup2(os.open("caffe.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), sys.stderr.fileno())
        run()
        os._exit(0)
    finally:
        traceback.print_exc()
        os._exit(1)


if __name__ == "__main__":
    for line in sys.stdin:
        print(run_in_child(line.rstrip("\n")), flush=True)
