"""A program is saved at one size and converted for others. It must compute what it does at those, or be refused."""

import collections

import numpy as np

from harness.program import assert_same, netgraft, run

CHANNELS = 4


def old_sizes(rng):
    """The batch, the height and the width."""
    height = int(rng.integers(6, 15))
    return int(rng.choice([1, 1, 2, 3])), height, int(rng.choice([height, rng.integers(6, 15)]))


def new_sizes(rng, old):
    """Yields what --input-shapes says, and the sizes to run at."""
    batch, height, width = old
    other_batch = int(rng.choice([size for size in (1, 2, 3, 5) if size != batch]))
    other = int(rng.integers(4, 21)), int(rng.integers(4, 21))
    yield (batch, *other), (batch, *other)
    yield (batch, width, height), (batch, width, height)
    yield (batch, 2 * height, 2 * width), (batch, 2 * height, 2 * width)
    yield (rng.choice(["N", str(other_batch)]), height, width), (other_batch, height, width)
    yield ("N", "H", "W") if rng.integers(2) else (other_batch, *other), (other_batch, *other)


def resized(source, shape, *flags):
    """The path of the result, or None after a refusal, which must name a node and the flag that decides."""
    target = source.with_name("resized.onnx")
    spec = f"[{','.join(map(str, shape))}]"
    done = netgraft("convert", source, "-o", target, "--input-shapes", spec, *flags, status=None)
    if done.returncode == 0:
        return target
    assert done.returncode == 1, done.stderr
    assert "--keep-constants" in done.stderr, done.stderr
    assert "node " in done.stderr or "output '" in done.stderr, done.stderr
    return None


class Tally(collections.Counter):
    def check(self, source, layout, rng, old, reference, label, *flags):
        """`layout` makes a shape of the three sizes. `reference` gives None where the program doesn't run."""
        for stated, sizes in new_sizes(rng, old):
            x = rng.uniform(-2, 2, layout(*sizes)).astype(np.float32)
            expected = reference(x)
            if expected is None:
                continue
            try:
                target = resized(source, layout(*stated), *flags)
                if target is not None:
                    assert_same(run(target, [x]), [expected])
            except Exception as error:
                self["wrong"] += 1
                print(f"{label} from {old} to {stated}, run at {sizes}: {str(error)[:400]!r}")
            else:
                self["refused" if target is None else "right"] += 1

    def assert_sound(self):
        print(dict(self))
        assert self["wrong"] == 0
        assert self["right"] > self["refused"]
