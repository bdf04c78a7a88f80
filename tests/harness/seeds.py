"""The seeds of the property tests. SEEDS=1000:9000 replaces a test's own few."""

import os


def seeds(count):
    first, stop = map(int, os.environ.get("SEEDS", f"0:{count}").split(":"))
    return range(first, stop)
