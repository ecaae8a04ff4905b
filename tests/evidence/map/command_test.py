"""`postern map`: its flags, and its SVG, DOT and JSON as other programs read them."""

import json
import subprocess
import unittest
from xml.etree import ElementTree

import example_logs
from scene import AWKWARD, MapTest, as_shown, awkward_records

SVG = "{http://www.w3.org/2000/svg}"


def texts_of(picture, tag="text"):
    return [node.text for node in picture.iter(SVG + tag)]


def graphviz(file):
    done = subprocess.run(["dot", "-Tsvg", file], capture_output=True, check=True)
    assert done.stderr == b"", done.stderr
    return ElementTree.fromstring(done.stdout)


def parts_of(picture, kind):
    return [group for group in picture.iter(SVG + "g") if group.get("class") == kind]


class Formats(MapTest):
    def test_json_sums_match_the_log_when_names_are_folded(self):
        log = example_logs.Log()
        flooder = log.sandbox("flooder", node="node-2")
        records = [*example_logs.small(), *(log.lookup_denied(flooder, f"{n}.x{n % 99}.test") for n in range(5000))]
        data = json.loads(self.draw(records, "map.json").read_text())
        for verdict in ("allow", "deny", "would-deny"):
            flows = [record for record in records if record.get("verdict") == verdict]
            edges = [edge for edge in data["edges"] if edge["verdict"] == verdict]
            expected = (len(flows), sum(flow.get("bytesOut", 0) for flow in flows))
            self.assertEqual((data["totals"][verdict]["count"], data["totals"][verdict]["bytesOut"]), expected)
            self.assertEqual((sum(edge["count"] for edge in edges), sum(edge["bytesOut"] for edge in edges)), expected)
        self.assertLess(len(data["edges"]), 300)
        self.assertIn("from flooder: 4,800 flows are folded", data["notices"][0]["text"])

    def test_svg_and_dot_group_500_sandboxes(self):
        records = list(example_logs.fleet(4))
        drawn = graphviz(self.draw(records, "map.dot"))
        self.assertLess(len(parts_of(drawn, "node")), 25)
        for picture in (drawn, ElementTree.parse(self.draw(records, "map.svg"))):
            words = "\n".join(texts_of(picture))
            for expected in ("500 sandboxes", "agents/remediate*", "140 sandboxes", "drop.paste.example", "12 denied", "key: model"):
                self.assertIn(expected, words)

    def test_awkward_text_stays_text_in_svg(self):
        picture = ElementTree.parse(self.draw(awkward_records(), "map.svg"))
        self.assertEqual({node.tag.removeprefix(SVG) for node in picture.iter()}, {"svg", "title", "rect", "text", "path", "g"})
        titles = [title.split("\n")[0] for title in texts_of(picture, "title")]
        for text in AWKWARD:
            self.assertEqual(titles.count(as_shown(text)), 2, text)

    def test_awkward_text_stays_text_in_graphviz(self):
        picture = graphviz(self.draw(awkward_records(), "map.gv"))
        labels = [texts_of(node)[0] for node in parts_of(picture, "node")]
        self.assertEqual((len(labels), len(parts_of(picture, "edge"))), (2 * len(AWKWARD) + 2, len(AWKWARD) + 1))
        for text in AWKWARD:
            self.assertEqual(labels.count(as_shown(text)), 2, text)

    def test_every_form_is_safe_on_a_terminal_and_says_what_was_lost(self):
        log = example_logs.Log()
        losses = [log.record({"node": "n"}, layer="lifecycle", action=action, count=count)
                  for action, count in [("events-dropped", 1200), ("records-lost", 3)]]
        name = self.write_log([*awkward_records(), *losses])
        for form in ("svg", "dot", "json"):
            output = self.postern("map", "--from", name, "--format", form).stdout
            self.assertRegex(output, r"\A[ -~\n]+\Z")
            self.assertIn("1,200 events dropped, 3 records lost", output)
            self.assertNotIn("long" * 100, output)


class Flags(MapTest):
    def data(self, *flags, **options):
        return json.loads(self.postern("map", "--json", *flags, check=True, **options).stdout)

    def test_reads_several_logs_and_filters_them(self):
        records = list(example_logs.small())
        logs = [self.write_log(records[:100], "a.log"), self.write_log(records[100:], "b.log")]
        self.assertEqual(self.data(*logs)["totals"]["records"], len(records))
        data = self.data("--from", *logs, "--namespace", "data")
        self.assertEqual([sandbox["label"] for sandbox in data["sandboxes"]], ["data/notebook"])
        self.assertIn("chosen by --namespace data", data["headlines"][1])

    def test_a_filter_hides_no_report_of_loss_that_bears_on_it(self):
        log = example_logs.Log()
        ours, theirs = log.sandbox("a", "ours"), log.sandbox("b", "theirs")
        name = self.write_log([
            log.lookup_denied(ours, "a.test"), log.record(ours, layer="lifecycle", action="events-dropped", count=5),
            log.record(theirs, layer="lifecycle", action="events-dropped", count=70),
            log.record({"node": "n"}, layer="lifecycle", action="records-lost", count=3)])
        totals = self.data(name, "--namespace", "ours", "--verdict", "deny")["totals"]
        self.assertEqual((totals["records"], totals["eventsDropped"], totals["recordsLost"]), (1, 5, 3))

    def test_flows_too_warns_of_the_losses_that_bear_on_its_filter(self):
        log = example_logs.Log()
        ours, theirs, whole = log.sandbox("a", "ours"), log.sandbox("b", "theirs"), log.sandbox("c", "whole")
        records = [
            log.lookup_denied(ours, "a.test"), log.lookup_denied(whole, "a.test"),
            log.record(ours, layer="lifecycle", action="events-dropped", count=5),
            log.record(ours, layer="lifecycle", action="events-damaged"),
            log.record(theirs, layer="lifecycle", action="events-dropped", count=70)]

        def warning(*flags):
            done = self.postern("flows", "--from", self.write_log(records), *flags)
            self.assertEqual(done.returncode, 0, done.stderr)
            return done.stderr

        self.assertEqual(warning("--namespace", "whole", "--verdict", "deny"), "")
        records.append(log.record({"node": "n"}, layer="lifecycle", action="records-lost", count=3))
        self.assertIn("that 79 events or records were lost", warning())
        self.assertIn("that 79 events or records were lost", warning("--verdict", "deny"))
        self.assertIn("that 9 events or records were lost", warning("--namespace", "ours", "--verdict", "deny"))
        self.assertEqual(warning("--until", "1971-01-01"), "")

    def test_each_filter_takes_only_its_records(self):
        log = example_logs.Log()
        box, far = log.sandbox("a"), log.sandbox("a", node="node-2")
        name = self.write_log([
            log.request(box, "a.test", bytesOut=1, comm="curl", rule="api", credentials=["key"]),
            log.request(box, "a.test", bytesOut=2, port=8443, reason="origin-failed", unchecked=True),
            log.request(far, "", bytesOut=4, address="2001:db8::1", protocol="udp", comm="[x]"),
            log.request(far, "", bytesOut=8, address="2001:db8::1", inbound=True, count=3)])
        for flags, sent in [
            (["--node", "*-2"], 12), (["--instance", f"node-1/boot-of-node-1/{box['sandbox']['id']}"], 3), (["--port", "8443"], 2),
            (["--destination", "[2001:db8::1]:443/udp"], 4), (["--destination", ":443 <- 2001:db8::1"], 8), (["--destination", "a.test"], 0),
            (["--process", "[x]", "--process", "curl"], 5), (["--rule", "api"], 1), (["--credential", "-"], 14),
            (["--reason", "allowed"], 13), (["--verdict", "failed"], 2), (["--verdict", "allow"], 15),
        ]:
            data = self.data(name, *flags)
            self.assertEqual(data["totals"]["allow"]["bytesOut"], sent, flags)
            self.assertIn(f"chosen by {flags[0]} ", data["headlines"][1])
        self.assertRegex(self.postern("flows", "--from", name).stdout, r"allow/failed .* origin-failed,unchecked-address\n")
        self.assertIn(" 3 times ", self.postern("watch", "--from", "-", input=(self.folder / name).read_text()).stdout)

    def test_groups_as_told(self):
        log = self.write_log(example_logs.fleet(2))
        for by, rows in [("auto", 8), ("name", 8), ("namespace", 4), ("policy", 8), ("node", 12), ("none", 500)]:
            self.assertEqual(len(self.data(log, "--group-by", by)["sandboxGroups"]), rows, by)

    def test_a_mistake_is_named_and_spoils_no_file(self):
        log = self.write_log(example_logs.small())
        (self.folder / "old.html").write_text("old")
        before = {file: file.read_text() for file in self.folder.iterdir()}
        for flags, words in [
            ([log, "-o", "map.png"], '"png"'), ([log, "--format", "pdf"], '"pdf"'), ([log, "--group-by", "colour"], '"colour"'),
            ([log, "--json", "--format", "svg"], "not both"), ([log, "--json", "-o", "./" + log], "is being read"),
            ([log, "-o", "absent/map.html"], "No such file"), (["absent.log", "-o", "old.html"], "absent.log"),
            ([log, "-o", "/dev/full"], "No space left"), ([log, "--port", "https"], '"https"'), ([log, "--port", "65536"], "65535"),
        ]:
            done = self.postern("map", *flags)
            self.assertNotEqual(done.returncode, 0, flags)
            self.assertIn(words, done.stderr)
        self.assertEqual({file: file.read_text() for file in self.folder.iterdir()}, before)


if __name__ == "__main__":
    unittest.main()
