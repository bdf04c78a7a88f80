"""A timing cache only saves time, so what is wrong with one is a warning, and never costs an engine."""

import os
from typing import Any


def read_cache(config: Any, path: str) -> Any:
    """None if TensorRT refuses the file."""
    with open(path, "rb") as file:
        return config.create_timing_cache(file.read())


def start_cache(config: Any, path: str, warnings: Any) -> Any:
    """The config only borrows the result. `path` may be empty."""
    if path:
        try:
            cache = read_cache(config, path)
            if cache is not None and config.set_timing_cache(cache, False):
                return cache
            warnings.append(f"the timing cache {path} is damaged, or is for another GPU or version, so it is not used")
        except FileNotFoundError:
            warnings.append(f"the timing cache {path} doesn't exist yet")
        except OSError as error:
            warnings.append(f"the timing cache is not used: {error}")
    cache = config.create_timing_cache(b"")
    if cache is None or not config.set_timing_cache(cache, False):
        warnings.append("there is no timing cache without a GPU")
    return cache


def merge_cache(config: Any, path: str, merged: str, warnings: Any) -> None:
    """Writes the new timings to `merged`, with those that `path` holds by now. Another build may have added some."""
    cache = config.get_timing_cache()
    if cache is None:
        return
    try:
        if os.path.isfile(path) and os.path.getsize(path):
            earlier = read_cache(config, path)
            if earlier is None or not cache.combine(earlier, True):
                raise ValueError("it is damaged, or is for another version; delete it to start anew")
        with open(merged + ".part", "wb") as file:
            file.write(cache.serialize())
        os.replace(merged + ".part", merged)
    except (OSError, TypeError, ValueError, RuntimeError) as error:
        warnings.append(f"the timing cache {path} stays as it was: {error}")
