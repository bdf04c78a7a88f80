"""Creates a conda environment where no conda is installed: create_with_rattler.py ENVIRONMENT.yml PREFIX"""

import asyncio
import sys
from pathlib import Path

import rattler


def listed_under(key: str, specification: str) -> list[str]:
    """Our environment files are flat lists, and PyYAML would be one more thing to install."""
    items: list[str] = []
    current = ""
    for line in specification.splitlines():
        if line[:1].isalpha():
            current = line.partition(":")[0]
        elif current == key and line.lstrip().startswith("- "):
            items.append(line.lstrip().removeprefix("- ").strip())
    return items


async def create(specification: str, prefix: Path) -> None:
    records = await rattler.solve(
        listed_under("channels", specification),
        listed_under("dependencies", specification),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]).read_text(), Path(sys.argv[2])))
