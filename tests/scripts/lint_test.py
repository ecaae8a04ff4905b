"""scripts/layers and scripts/standalone, each on a small made-up checkout."""

import json
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"
ORDER = ["cli", "sdk", "run", "evidence", "agent", "agent/core", "userspace-proxy", "kube-client", "common", "bpf"]


class Checkout(unittest.TestCase):
    def setUp(self):
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        shutil.copytree(SCRIPTS, self.root / "scripts")

    def write(self, name, *lines):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{line}\n" for line in lines))

    def script(self, name, *arguments):
        done = subprocess.run([self.root / "scripts" / name, *arguments], cwd=self.root, text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        return done.returncode, done.stdout


class Layers(Checkout):
    def setUp(self):
        super().setUp()
        for index, layer in enumerate(ORDER):
            self.write(f"{layer}/a.hpp", "#include <string>", "#include <bpf/libbpf.h>")
            self.write(f"{layer}/a.cpp", *(f'#include "{lower}/a.hpp"' for lower in ORDER[index:]))
        self.assertEqual(self.script("layers"), (0, ""))

    def test_each_layer_is_refused_every_layer_above_it(self):
        expected = []
        for index, layer in enumerate(ORDER):
            self.write(f"{layer}/deep/b.hpp", *(f'#include "{upper}/a.hpp"' for upper in ORDER[:index]))
            expected += [f"{layer}/deep/b.hpp:{line}: includes {upper}/a.hpp, but {upper}/ is above {layer}/"
                         for line, upper in enumerate(ORDER[:index], 1)]
        status, output = self.script("layers")
        self.assertEqual((status, sorted(output.splitlines())), (1, sorted(expected)))

    def test_the_spelling_of_an_include_hides_nothing(self):
        for include in ['#include "postern/task.hpp"', "#include <postern/task.hpp>", '#include "../sdk/a.hpp"',
                        " #  include <sdk/a.hpp>", '#include "common/../sdk/a.hpp"']:
            with self.subTest(include):
                self.write("run/b.cpp")
                self.write("cli/b.cpp", include)
                self.assertEqual(self.script("layers"), (0, ""))
                self.write("run/b.cpp", include)
                status, output = self.script("layers")
                self.assertEqual(status, 1)
                self.assertRegex(output, r"^run/b.cpp:1: .*sdk/ is above run/\n$")

    def test_the_product_includes_no_test(self):
        self.write("tests/rig.hpp", '#include "cli/a.hpp"')
        self.assertEqual(self.script("layers"), (0, ""))
        self.write("cli/b.cpp", '#include "tests/rig.hpp"')
        self.assertEqual(self.script("layers"),
                         (1, "cli/b.cpp:1: includes tests/rig.hpp, which is not part of the product\n"))

    def test_the_workers_folders_form_no_cycle(self):
        self.write("userspace-proxy/main.cpp", '#include "userspace-proxy/x/a.hpp"')
        self.write("userspace-proxy/x/a.cpp", '#include "userspace-proxy/x/a.hpp"',
                   '#include "userspace-proxy/y/a.hpp"')
        self.write("userspace-proxy/y/a.cpp", '#include "userspace-proxy/z/a.hpp"')
        self.assertEqual(self.script("layers"), (0, ""))
        for header in ["userspace-proxy/x/b.hpp", "userspace-proxy/a.hpp"]:
            with self.subTest(header):
                self.write("userspace-proxy/z/a.cpp", f'#include "{header}"')
                status, output = self.script("layers")
                self.assertEqual(status, 1)
                self.assertIn("form a cycle", output)
                self.assertIn("userspace-proxy/y/a.cpp:1: includes userspace-proxy/z/a.hpp", output)
                self.assertIn(f"userspace-proxy/z/a.cpp:1: includes {header}", output)


class Standalone(Checkout):
    """Four files include <vector>, so that it is precompiled. A base must not supply it to the files that lack it."""

    def setUp(self):
        super().setUp()
        unit = self.root / "common/0.cpp"
        self.write("build/compile_commands.json", json.dumps(
            [{"file": str(unit), "command": f"c++ -I{self.root} -std=c++20 -Wall -Werror -o unit.o -c {unit}"}]))
        for index in range(4):
            self.write(f"common/{index}.cpp", "#include <vector>", "std::vector<int> numbers;")
        self.write("common/size.hpp", "#pragma once", "constexpr int kSize = 1;")

    def check(self):
        return self.script("standalone", "--cache", "cache", "--build", self.root / "build",
                           *sorted(self.root.glob("common/*")))

    def test_missing_includes_are_found_until_they_are_added(self):
        files = {"standard.cpp": ("#include <vector>", "std::vector<int> numbers;"),
                 "project.cpp": ('#include "common/size.hpp"', "#include <vector>", "std::vector<int> numbers(kSize);"),
                 "list.hpp": ("#include <vector>", "using List = std::vector<int>;")}
        for name, lines in files.items():
            self.write(f"common/{name}", *lines[1:])
        # With a base, this file gets <vector> before the header that lacks it.
        self.write("common/list.cpp", '#include "common/list.hpp"', "#include <vector>")
        status, output = self.check()
        self.assertEqual(status, 1)
        self.assertIn("1 precompiled bases serve 6 files", output)
        self.assertIn("6 clean, 0 unchanged since they passed, 3 with findings", output)
        for name in files:
            self.assertRegex(output, rf"common/{name}:\d+:\d+: error: (use of undeclared identifier|unknown type name)")

        for name, lines in files.items():
            self.write(f"common/{name}", *lines)
        status, output = self.check()
        self.assertEqual(status, 0, output)
        self.assertIn("4 clean, 5 unchanged since they passed, 0 with findings", output)

    def test_a_header_that_does_not_exist_is_a_finding(self):
        self.assertEqual(self.check()[0], 0)
        self.write("common/0.cpp", '#include "common/absent.hpp"')
        status, output = self.check()
        self.assertEqual(status, 1)
        self.assertIn("'common/absent.hpp' file not found", output)


if __name__ == "__main__":
    unittest.main()
