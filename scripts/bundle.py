"""Gathers the built executable, its libraries and their licences in a folder that can be moved anywhere.

As a script it makes the tarball in dist/. The wheel holds the same folder.
"""

import json
import os
import platform
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RELEASE = ROOT / "build/release"
# These are opened on first use, so the executable doesn't list them.
LOADED_LATER = re.compile(rb"lib(?:onnxruntime|hdf5)\.so[.0-9]+")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def libraries_of(program: Path, prefix: Path) -> list[Path]:
    """Those of the environment. The C library is the system's."""
    later = [prefix / "lib" / name.decode() for name in set(LOADED_LATER.findall(program.read_bytes()))]
    linked = re.findall(r"=> (/.*) \(", output_of("ldd", program, *later))
    paths = {*later, *(Path(os.path.normpath(path)) for path in linked)}
    return sorted(path for path in paths if path.is_relative_to(prefix))


def copy_licences(libraries: list[Path], prefix: Path, folder: Path) -> None:
    unclaimed = {str(library.resolve().relative_to(prefix.resolve())) for library in libraries}
    lines = []
    for record in sorted((prefix / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text())
        # These are only headers, and are compiled in.
        if not unclaimed & set(package["files"]) and package["name"] not in ("cli11", "flatbuffers", "nlohmann_json"):
            continue
        unclaimed -= set(package["files"])
        texts = Path(package["extracted_package_dir"]) / "info/licenses"
        if not texts.is_dir():
            # GCC's runtime keeps its licence among its files.
            texts = (
                prefix
                / "share/licenses"
                / {"libgcc": "gcc-libs", "libstdcxx": "libstdc++"}.get(package["name"], package["name"])
            )
        shutil.copytree(texts, folder / package["name"])
        lines.append(f"{package['name']} {package['version']}: {package['license']}\n")
    if unclaimed:
        raise SystemExit(f"no package claims {sorted(unclaimed)}, so their licences are unknown")
    shutil.copy(ROOT / "LICENSE", folder / "netgraft.txt")
    (folder / "README.txt").write_text("The libraries are conda-forge's builds of these:\n\n" + "".join(lines))


def make_bundle(folder: Path) -> None:
    subprocess.run([ROOT / "scripts/build", "--preset", "release"], check=True)
    prefix = Path(output_of(ROOT / "scripts/environment", "build"))
    program = folder / "bin/netgraft"
    output_of(prefix / "bin/cmake", "--install", RELEASE, "--component", "program", "--prefix", folder)
    script = folder / "relocate.cmake"
    script.write_text(f'file(RPATH_SET FILE [[{program}]] NEW_RPATH "$ORIGIN/../lib")')
    output_of(prefix / "bin/cmake", "-P", script)
    script.unlink()

    libraries = libraries_of(RELEASE / "bin/netgraft", prefix)
    (folder / "lib").mkdir()
    copies = [Path(shutil.copy(library, folder / "lib")) for library in libraries]
    # The others are stripped already, and stripping can damage a library whose search path was edited.
    unstripped = [copy for copy in copies if copy.name.startswith("libstdc++")]
    output_of(next((prefix / "bin").glob("*-conda-*-strip")), "--strip-debug", program, *unstripped)
    copy_licences(libraries, prefix, folder / "licenses")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        make_bundle(Path(scratch))
        Path(scratch).chmod(0o755)
        version = output_of(Path(scratch) / "bin/netgraft", "--version").split()[-1]
        name = f"netgraft-{version}-linux-{platform.machine()}"
        (ROOT / "dist").mkdir(exist_ok=True)
        with tarfile.open(ROOT / "dist" / f"{name}.tar.gz", "w:gz", compresslevel=6) as archive:
            archive.add(scratch, name, filter=without_owner)
    print(f"dist/{name}.tar.gz")


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    main()
