"""Finds a framework's own words in an exception, among the stack traces and whole configs that come with them."""

import re

LONGEST_LINE = 400
MOST_LINES = 12


def gist_of(error: BaseException) -> str:
    if type(error).__name__ == "Refusal":
        return str(error)
    # Paddle starts with the stack of its C++.
    text = re.split(r"Error Message Summary:\s*-+", str(error))[-1]
    lines = []
    frame_indent = None
    for line in text.splitlines():
        indent = len(line) - len(line.lstrip())
        if re.match(r'\s*File ["<]', line):
            frame_indent = indent
        elif line.strip() and (frame_indent is None or indent <= frame_indent):
            frame_indent = None
            if not re.match(r"\s*(Traceback |Original stack trace|Compile Traceback|C\+\+ Traceback|-+$)", line):
                lines.append(shortened(line.strip()))
    if len(lines) > MOST_LINES:
        lines[MOST_LINES // 2 : -MOST_LINES // 2] = ["..."]
    return f"{type(error).__name__}: " + "\n  ".join(lines)


def shortened(line: str) -> str:
    half = LONGEST_LINE // 2
    return line if len(line) <= LONGEST_LINE else f"{line[:half]} ... {line[-half:]}"


def message_of(error: BaseException) -> str:
    """With the exception that it all started from, if that says more."""
    chain = [error]
    while chain[-1].__cause__ is not None and chain[-1].__cause__ not in chain:
        chain.append(chain[-1].__cause__)
    if str(chain[-1]) in str(error):
        return gist_of(error)
    return f"{gist_of(error)}\n  The cause: {gist_of(chain[-1])}"
