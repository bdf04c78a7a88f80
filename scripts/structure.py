"""Rules about the layout of src/ that no compiler checks. Each function returns its complaints."""

import re
from collections import defaultdict
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent / "src"
WITHOUT_FORMATS = ("driver", "check", "api", "cli")
WITH_FORMATS = ("driver/registry.cpp", "cli/compat/")
ANONYMOUS_NAMESPACE = re.compile(r"^namespace \{\n(.*?)^\}  // namespace\n", re.S | re.M)
NAMED_NAMESPACE = re.compile(r"^namespace (\w+) \{\n.*?^\}  // namespace \1\n", re.S | re.M)
TYPE = re.compile(r"^(?:struct|class|enum class) (\w+)", re.M)
FUNCTION_OR_VARIABLE = re.compile(
    r"^(?!using|namespace|template|static_assert|struct|class|enum)[A-Za-z\[][^(=;{\n]*?[ *&](\w+)(?:\(| =|\{|;)", re.M
)


def named_formats(sources: Path = SOURCES) -> list[str]:
    """The layers above the registry know no format. The IR's operators are ONNX's, so prose may speak of those."""
    names = {folder.name for folder in (sources / "formats").iterdir()} - {"onnx"} | {"trt"}
    mention = re.compile("|".join([*names, '"onnx"', '#include "formats']), re.I)
    complaints = []
    for file in sorted(file for folder in WITHOUT_FORMATS for file in (sources / folder).rglob("*.?pp")):
        name = file.relative_to(sources).as_posix()
        if name.startswith(WITH_FORMATS):
            continue
        for number, line in enumerate(file.read_text().splitlines(), 1):
            if found := mention.search(line):
                complaints.append(f"src/{name}:{number}: '{found[0]}' belongs in that format's folder")
    return complaints


def shared_private_names(sources: Path = SOURCES) -> list[str]:
    """The files of a folder are compiled together, where two private functions of one name would become overloads."""
    files_with = defaultdict(set)
    for file in sources.rglob("*.cpp"):
        private = NAMED_NAMESPACE.sub("", "".join(ANONYMOUS_NAMESPACE.findall(file.read_text())))
        for name in TYPE.findall(private) + FUNCTION_OR_VARIABLE.findall(private):
            files_with[file.parent.relative_to(sources), name].add(file.name)
    return [
        f"src/{folder}: {' and '.join(sorted(files))} each have a private '{name}'; rename or share it"
        for (folder, name), files in sorted(files_with.items())
        if len(files) > 1
    ]
