"""Lists the lines of a checkout that match the input's patterns, without quoting them."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path


def files() -> Iterator[Path]:
    for folder, subfolders, names in os.walk("."):
        subfolders[:] = sorted(name for name in subfolders if name != ".git")
        yield from (path for name in sorted(names) if not (path := Path(folder, name)).is_symlink())


def findings(patterns: dict[str, re.Pattern[bytes]]) -> Iterator[dict[str, object]]:
    for path in files():
        with path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                yield from ({"rule": rule, "path": str(path), "line": number}
                            for rule, pattern in patterns.items() if pattern.search(line))


def main() -> None:
    given = json.loads(Path(os.environ["POSTERN_INPUT"]).read_text())["patterns"]
    patterns = {rule: re.compile(text.encode()) for rule, text in given.items()}
    Path(os.environ["POSTERN_RESULT"]).write_text(json.dumps({"findings": list(findings(patterns))}))


main()
