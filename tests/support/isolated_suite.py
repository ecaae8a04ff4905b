"""Runs a folder of Python tests in namespaces and a cgroup of their own."""

import os
import signal
import subprocess
import sys
import time
import unittest
from contextlib import contextmanager
from pathlib import Path

CANNOT_RUN = 77


def provide(script, *arguments):
    """The folder in which the script has put its programs, or nothing, which skips their tests."""
    done = subprocess.run([Path(__file__).parent / "../../scripts" / script, *arguments], stdout=subprocess.PIPE, text=True)
    if done.returncode != CANNOT_RUN:
        done.check_returncode()
    return done.stdout.strip()


@contextmanager
def own_cgroup(suite):
    """However the suite ends, all that it started is killed, and the namespaces and pins go with that."""
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    top = next(mount[1] for mount in mounts if mount[2] == "cgroup2")
    parent = Path(top + Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip())
    cgroup = parent / f"postern-{suite}-{os.getpid()}"
    cgroup.mkdir()
    for name in signal.SIGTERM, signal.SIGHUP:
        signal.signal(name, lambda number, _: sys.exit(128 + number))
    try:
        yield cgroup
    finally:
        (cgroup / "cgroup.kill").write_text("1")
        while "populated 1" in (cgroup / "cgroup.events").read_text():
            time.sleep(0.05)
        for folder, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(folder)


def run_isolated(script, arguments, cgroup, **environment):
    cgroup.mkdir(exist_ok=True)
    return subprocess.run(
        ["unshare", "--net", "--mount", sys.executable, script, *arguments],
        env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8", **environment},
        preexec_fn=lambda: (cgroup / "cgroup.procs").write_text("0"),
    ).returncode


class Result(unittest.TextTestResult):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.passes = []

    def addSuccess(self, test):
        super().addSuccess(test)
        self.passes.append(test)

    def lines(self, suite):
        """As scripts/tally prints them."""
        yield from (f"passed\t{suite}: {test.id()}\n" for test in self.passes)
        yield from (f"failed\t{suite}: {test.id()}\n" for test, _ in self.failures + self.errors)
        yield from (f"skipped\t{suite}: {test.id()}: {why}\n" for test, why in self.skipped)


def run_folder(folder, words, results):
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{word}*" for word in words] or None
    result = unittest.TextTestRunner(verbosity=2, resultclass=Result).run(loader.discover(folder, "*_test.py"))
    if results:
        with results.open("a") as file:
            file.writelines(result.lines(folder.name))
    return 0 if result.wasSuccessful() and result.testsRun else 1
