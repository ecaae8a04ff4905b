"""What the checks of scripts/lint know about the sources: their layers, flags and inputs, and which have passed."""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# The product's folders. Each may include only those after it.
LAYERS = ["cli", "sdk", "run", "evidence", "agent", "agent/manager", "agent/core", "userspace-proxy", "kube-client",
          "common", "bpf"]
COMPILER = "/usr/bin/clang-19"
JOBS = len(os.sched_getaffinity(0))
UNUSED_FOR = 30 * 24 * 3600

real_path = functools.cache(os.path.realpath)


def includes_of(source: Path) -> list[tuple[int, str]]:
    """The line of each #include, and the header's name with its quotes or brackets."""
    matches = (re.match(r'\s*#\s*include\s*([<"].*?[>"])', line) for line in source.read_text().splitlines())
    return [(number, match[1]) for number, match in enumerate(matches, 1) if match]


def read_units(builds: list[Path]) -> tuple[dict[Path, Path], dict[Path, list[str]]]:
    """The unit in which each source is compiled, and each unit's flags, from the first build that has it."""
    units, flags = {}, {}
    for build in builds:
        for entry in json.loads((build / "compile_commands.json").read_text()):
            words = shlex.split(entry["command"])
            unit = Path(entry["file"]).resolve()
            flags.setdefault(unit, words[1 : words.index("-o")])
            sources = re.findall('#include "(.*)"', unit.read_text()) if unit.parent.name == "Unity" else [unit]
            for source in sources:
                units.setdefault(Path(source).resolve(), unit)
    return units, flags


def list_inputs(flags: dict[Path, list[str]]) -> dict[Path, list[str]]:
    """Every file that the preprocessor reads for each source. Leaves out a source that it cannot preprocess."""
    sources = list(flags)
    with tempfile.NamedTemporaryFile("w") as database:
        json.dump([{"directory": str(ROOT), "file": str(source),
                    "arguments": [COMPILER, *flags[source], "-w", "-c", str(source), "-o", str(index)]}
                   for index, source in enumerate(sources)], database)
        database.flush()
        rules = subprocess.run(["clang-scan-deps-19", f"-compilation-database={database.name}", "-j", str(JOBS)],
                               capture_output=True, text=True).stdout
    inputs = {}
    for rule in rules.replace("\\\n", " ").splitlines():
        index, _, names = rule.partition(":")
        inputs[sources[int(index)]] = [real_path(name.replace("\\ ", " "))
                                       for name in re.findall(r"(?:\\ |\S)+", names)]
    return inputs


@functools.cache
def digest_of(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes().replace(bytes(ROOT), b"<root>")).hexdigest()


def findings_of(command: list[str]) -> str:
    """What the command printed if it failed, and otherwise nothing."""
    run = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    return "" if run.returncode == 0 else run.stdout or f"{shlex.join(command)}: exit status {run.returncode}\n"


class Passes:
    """The checks that one tool has passed, each filed under a hash of its command, its inputs and the tool's version.

    Paths count relative to the checkout and the build, so every checkout shares them.
    """

    def __init__(self, folder: Path, tool: str, builds: list[Path]) -> None:
        self.folder = folder
        self.builds = builds
        # The rest of the text names this machine's processor.
        self.version = subprocess.check_output([tool, "--version"], text=True).splitlines()[0]
        self.entries: dict[Path, Path] = {}
        folder.mkdir(parents=True, exist_ok=True)

    def look_up(self, source: Path, command: list[str], inputs: list[str]) -> bool:
        text = "\n".join([self.version, *command, *(f"{path} {digest_of(path)}" for path in inputs)])
        for build in sorted(self.builds, reverse=True):
            text = text.replace(str(build), "<build>")
        self.entries[source] = self.folder / hashlib.sha256(text.replace(str(ROOT), "<root>").encode()).hexdigest()
        return self.entries[source].exists()

    def run(self, name: str, sources: Iterable[Path], check: Callable[[Path], str]) -> int:
        """Checks each source for which `look_up` found no pass, prints the findings, and returns an exit status."""

        def judge(source: Path) -> tuple[str, str]:
            entry = self.entries.get(source)
            cached = entry and entry.exists()
            if not cached and (findings := check(source)):
                return "failed", findings
            if entry:
                entry.touch()
            return "cached" if cached else "clean", ""

        counts: Counter[str] = Counter()
        with ThreadPoolExecutor(JOBS) as pool:
            for outcome, findings in pool.map(judge, sources):
                counts[outcome] += 1
                print(findings, end="", flush=True)
        for entry in self.folder.iterdir():
            if entry.stat().st_mtime < time.time() - UNUSED_FOR:
                entry.unlink(missing_ok=True)
        print(f"{name}: {counts['clean']} clean, {counts['cached']} unchanged since they passed, "
              f"{counts['failed']} with findings")
        return 1 if counts["failed"] else 0
