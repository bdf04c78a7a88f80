"""Compares what is refused with a checked-in list, so that a new refusal shows, and so does one that has gone.

With REWRITE_LISTS=1 the tests write their lists anew. Read the difference before you commit it.
"""

import fcntl
import os


def assert_as_listed(file, section, names):
    """Each line of the file is a section, a colon and a name."""
    prefix = f"{section}: "
    found = {prefix + name for name in names}
    if os.environ.get("REWRITE_LISTS"):
        with open(file, "a+") as stream:
            fcntl.flock(stream, fcntl.LOCK_EX)
            stream.seek(0)
            others = {line for line in stream.read().splitlines() if not line.startswith(prefix)}
            stream.truncate(0)
            stream.writelines(f"{line}\n" for line in sorted(others | found))
        return
    listed = {line for line in file.read_text().splitlines() if line.startswith(prefix)}
    assert found == listed, f"newly refused: {sorted(found - listed)}; no longer refused: {sorted(listed - found)}"
