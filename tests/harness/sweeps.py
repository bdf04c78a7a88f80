"""Runs one converted model at many sizes, against its framework."""

import os

import numpy as np

from harness.program import assert_same, run, session_for

# SWEEP=all takes every size. Otherwise it is the small ones, where the edges are, and a spread of the others.
SIZES = range(1, 401) if os.environ.get("SWEEP") == "all" else [*range(1, 25), *range(30, 401, 20), 129, 256, 400]


def signal(size):
    return 2, 2, size


def image(size):
    return 1, 2, 1 + size * 4 % 11, size


def volume(size):
    return 1, 1, 1 + size % 3, 1 + size * 4 % 7, size


def values(shape):
    """All negative, so that padding with zeros shows in a maximum too."""
    return np.random.default_rng(shape).uniform(-4, -3, shape).astype(np.float32)


def sweep(model, reference, shape_at, sizes=SIZES):
    """`reference` gives the expected arrays, or None for a size that the framework refuses."""
    session, faults, compared = session_for(model), {}, 0
    for size in sizes:
        x = values(shape_at(size))
        expected = reference(x)
        if expected is None:
            continue
        compared += 1
        try:
            assert_same(run(session, [x]), expected)
        except Exception as error:
            faults[x.shape] = error
    assert not faults, f"wrong at {len(faults)} shapes, {list(faults)[:8]}: {str(next(iter(faults.values())))[:600]}"
    assert compared >= len(sizes) / 3
