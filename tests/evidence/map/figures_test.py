"""Every figure of the map's page, and the commands that it offers, against sums over two real agents' logs."""

import json
import os
import re
import signal
import sys
import unittest
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

TESTS = Path(__file__).resolve().parents[2]
sys.path += [str(TESTS / "support"), str(TESTS / "credentials")]

import testbed
import two_nodes
from browser import Browser
from isolated_suite import own_cgroup, run_isolated
from scene import POSTERN, run_as_printed

NAMES = {"allow": "Allowed", "credential": "With a credential", "failed": "Failed", "would-deny": "Would be denied", "deny": "Denied"}
FAILURES = {"resolve-failed", "connect-failed", "origin-failed", "client-handshake-failed"}


class Flow:
    """A record as the manual says to read it."""

    def __init__(self, record):
        self.record, get = record, record.get
        self.node, self.name = record["node"], record["sandbox"]["name"]
        self.sandbox = f"web on {self.node}" if self.name == "web" else self.name
        self.inbound, self.reason, self.rule = get("inbound", False), record["reason"], get("rule", "")
        self.process = "" if self.inbound else get("comm", "")
        self.peer = get("host") or get("address")
        if get("port"):
            self.peer += f"{' to port ' if self.inbound else ':'}{record['port']}{'/udp' if get('protocol') == 'udp' else ''}"
        self.verdict, self.credentials = record["verdict"], tuple(get("credentials", []))
        self.outcome = "failed" if self.verdict == "allow" and self.reason != "allowed" else self.verdict
        self.stroke = "credential" if self.outcome == "allow" and self.credentials else self.outcome
        self.count = get("count", 0 if get("action") == "traffic" else 1)
        self.sent, self.received = get("bytesOut", 0), get("bytesIn", 0)
        self.edge = self.sandbox, self.peer, self.verdict
        self.row = *self.edge, self.process, self.rule, self.credentials, self.reason


def by(flows, *fields):
    groups = defaultdict(list)
    for flow in flows:
        groups[getattr(flow, fields[0]) if len(fields) == 1 else tuple(getattr(flow, field) for field in fields)].append(flow)
    return groups


def total(flows, field="count"):
    return sum(getattr(flow, field) for flow in flows)


def counted(number, word):
    return f"{number:,} {word}{'' if number == 1 else 's'}"


def size(amount):
    if amount < 1024:
        return f"{amount} B"
    amount, unit = (amount / 1024, "KiB") if amount < 1 << 20 else (amount / (1 << 20), "MiB")
    # A half rounds up in a browser.
    return f"{amount + 1e-9:.{1 if amount < 10 else 0}f} {unit}"


def tiles(flows, sandboxes):
    return {"Sandboxes": str(sandboxes), "Destinations": str(len({flow.peer for flow in flows if not flow.inbound})),
            **{NAMES[outcome]: f"{total(by(flows, 'outcome')[outcome]):,}" for outcome in NAMES if outcome != "credential"},
            "Sent": size(total(flows, "sent")), "Received": size(total(flows, "received"))}


def facts(flows):
    def exactly(amount):
        return amount and (size(amount) if amount < 1024 else f"{size(amount)} ({amount:,} B)")

    times = sorted(flow.record["time"][:19].replace("T", " ") for flow in flows)
    wanted = {**{NAMES[outcome]: f"{total(some):,}" for outcome, some in by(flows, "outcome").items()},
              "Sent": exactly(total(flows, "sent")), "Received": exactly(total(flows, "received")),
              "Credentials": ", ".join(sorted({name for flow in flows for name in flow.credentials})),
              "First": times[0], "Last": times[-1]}
    return {name: value for name, value in wanted.items() if value}


class Figures(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = testbed.new_folder()
        agents, boxes = two_nodes.start_nodes(cls.addClassCleanup)
        east = agents[0]
        testbed.wait_for("the last failure", lambda: [record for record in east.records() if record.get("port") == 7000])
        with boxes[0].open_stream():
            cls.live = json.loads(east.cli("flows", "--json", "--sandbox", "web").stdout)
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)
        east.cli("map", "-o", cls.folder / "live.html")
        cls.browser.open(cls.folder / "live.html")
        cls.browser.click("#peers .face", "login.test:443")
        cls.live_listed = json.loads(run_as_printed(cls.browser.texts(".command")[0] + " --json", cls.folder))
        for box in boxes:
            box.remove()
        cls.records = []
        for agent in agents:
            agent.stop(signal.SIGTERM)
            cls.records += agent.records()
            (cls.folder / f"{agent.settings['nodeName']}.log").write_bytes(agent.audit.read_bytes())
        decided = [record for record in cls.records if "verdict" in record]
        cls.lookups = [record for record in decided if record["layer"] == "dns" and record["verdict"] != "deny"]
        cls.flows = [Flow(record) for record in decided if record not in cls.lookups]
        run_as_printed("postern map east.log west.log -o map.html", cls.folder)

    def setUp(self):
        self.browser.open(self.folder / "map.html")
        self.checked = set()

    def tearDown(self):
        self.assertEqual(self.browser.complaints(), [])

    def pairs(self, selector):
        return dict(zip(self.browser.texts(f"{selector} dt"), self.browser.texts(f"{selector} dd")))

    def activate(self, selector, at):
        """A curve's middle may lie under another, so this does not use the mouse."""
        self.browser.value(f"document.querySelectorAll({json.dumps(selector)})[{at}].dispatchEvent(new MouseEvent('click'))")

    def faces(self, selector):
        return self.browser.value(f"""[...document.querySelectorAll({json.dumps(selector)})].map(face => [
            face.title, face.querySelector(".note").textContent, [...face.querySelectorAll(".badge")].map(badge => badge.title)])""")

    def check_face(self, face, flows, with_keys=True):
        label, note, badges = face
        keys = sorted({name for flow in flows for name in flow.credentials}) if with_keys else []
        self.assertCountEqual(badges, [f"{total(some):,} {NAMES[outcome].lower()}" for outcome, some in by(flows, "outcome").items()
                                       if outcome != "allow"] + [f"credentials: {', '.join(keys)}"] * bool(keys), label)
        figures = [words for words in note.split(" · ") if re.search(r" (flows?|sent)$", words)]
        count = [counted(total(flows), "flow") if flows else "no flows"]
        sent = [f"{size(total(flows, 'sent'))} sent"] * (total(flows, "sent") > 0)
        # A note leaves no room for both.
        self.assertIn(figures, [count + sent, sent or count], label)

    def check_overview(self, flows, idle=()):
        self.assertEqual(self.pairs("#totals"), tiles(flows, len(by(flows, "sandbox")) + len(idle)))
        is_all = flows is self.flows
        self.assertIn(f"all {total(flows):,} flows" if is_all else f"only what is shown: {total(flows):,} of {total(self.flows):,} flows",
                      self.browser.texts("#scope")[0])
        for selector, groups in ("#sandboxes .face", by(flows, "sandbox") | dict.fromkeys(idle, [])), ("#peers .face", by(flows, "peer")):
            faces = self.faces(selector)
            self.assertCountEqual([face[0] for face in faces], groups)
            for face in faces:
                self.check_face(face, groups[face[0]])
        self.assertCountEqual(self.browser.texts("#lines title"), self.lines(flows))
        credited = {name: [flow for flow in flows if name in flow.credentials] for flow in flows for name in flow.credentials}
        senders = {name: some for name, some in by(flows, "sandbox").items() if total(some, "sent")}
        faces = self.faces("#panel .face")
        self.assertCountEqual([face[0] for face in faces], [*credited, *senders])
        for face in faces:
            self.check_face(face, (credited | senders)[face[0]], face[0] in senders)

    def lines(self, flows):
        return {f"{sandbox} {'←' if some[0].inbound else '→'} {peer}\n"
                f"{NAMES[stroke]}: {counted(total(some), 'flow')}, {size(total(some, 'sent'))} sent": some
                for (sandbox, peer, stroke), some in by(flows, "sandbox", "peer", "stroke").items()}

    def check_panel(self, flows, depth=1):
        """And, one after another, all that it leads to."""
        wanted = facts(flows)
        named = {"Sandbox", "Policy", "Node", "Run", "Destination", "Caller", "Process", "Rule"}
        self.assertEqual({name: value for name, value in self.pairs(".facts").items() if name not in named}, wanted)
        if frozenset(flows) in self.checked:
            return
        self.checked.add(frozenset(flows))
        if len(by(flows, "edge")) == 1:
            self.check_records(flows)
            groups = [(some[0].process or "(no process)", some) for some in by(flows, "row").values()]
            groups = groups if len(groups) > 1 else []
        elif len(by(flows, "sandbox")) == 1:
            groups = [(some[0].peer, some) for some in by(flows, "edge").values()]
        elif len(by(flows, "peer")) == 1:
            groups = [(some[0].sandbox, some) for some in by(flows, "edge").values()]
        else:
            groups = [*by(flows, "sandbox").items(), *by(flows, "peer").items()]
        for at in range(len(groups) + 1):
            while self.browser.texts("#panel .list .link"):
                self.activate("#panel .list .link", 0)
            faces = self.faces("#panel .face")
            if not groups:
                self.assertEqual(len(faces), at)
                return
            self.activate("#panel .face", at)
            # Edges of one name differ in verdict, and rows of one process in their rule or reason.
            seen, reasons = self.pairs(".facts"), set(self.browser.texts(".reason code"))
            alike = [group for group in groups if group[0] == faces[at][0] and facts(group[1]).items() <= seen.items()]
            alike.sort(key=lambda group: (seen.get("Rule", "") != group[1][0].rule, {flow.reason for flow in group[1]} - {"allowed"} != reasons))
            self.assertTrue(alike, (faces[at], seen))
            groups.remove(alike[0])
            self.check_face(faces[at], alike[0][1])
            self.check_panel(alike[0][1], depth + 1)
            self.activate("#panel nav button", depth)

    def check_records(self, flows):
        self.assertCountEqual([text.split("\n")[0] for text in self.browser.value(
            "[...document.querySelectorAll('.reason')].map(node => node.innerText)")],
            [f"{reason} × {total(some):,}" for reason, some in by(flows, "reason").items() if reason != "allowed"])
        samples = {int(re.search(r"seq (\d+)", text)[1]): text for text in self.browser.value(
            "[...document.querySelectorAll('.samples li')].map(node => node.innerText)")}
        sampled = [flow for flow in flows if flow.record["seq"] in samples]
        self.assertEqual(len(sampled), len(samples))
        self.assertEqual(self.browser.texts("#panel h3")[-1],
                         (f"{len(samples)} of " if len(samples) < len(flows) else "") + counted(len(flows), "record"))
        for row, some in by(flows, "row").items():
            self.assertEqual(*(max(flow.sent // max(flow.count, 1) for flow in among) for among in (by(sampled, "row")[row], some)))
        for flow in sampled:
            for words in [flow.process and f"by {flow.process}", flow.credentials and f"credential {', '.join(flow.credentials)}",
                          flow.sent and f"{size(flow.sent)} sent", flow.received and f"{size(flow.received)} received",
                          flow.count > 1 and f"{flow.count:,} times"]:
                self.assertIn(words or "", samples[flow.record["seq"]])

        (command,) = self.browser.texts(".command")
        self.assertIn("lists the same flows", self.browser.texts("#panel")[0])
        self.assertCountEqual(
            [(row["node"], row["sandbox"]["name"], row.get("port"), "" if row.get("inbound") else row.get("comm", ""), row.get("rule", ""),
              tuple(row.get("credentials", [])), row["reason"], row["count"], row["bytesOut"], row["bytesIn"])
             for row in json.loads(run_as_printed(command + " --json", self.folder))],
            [(one.node, one.name, one.record.get("port"), one.process, one.rule, one.credentials, one.reason, total(some),
              total(some, "sent"), total(some, "received")) for some in by(flows, "row").values() for one in some[:1]], command)

    def test_the_logs_hold_each_kind_of_flow(self):
        self.assertEqual(set(by(self.flows, "stroke")), set(NAMES))
        self.assertLessEqual({"usual", "git", "node"}, set(by(self.flows, "process")))
        self.assertLessEqual({"api.test:443", "api.test:8443", *(two_nodes.API + end for end in (":8443", ":9", ":9/udp"))},
                             set(by(self.flows, "peer")))
        self.assertEqual(len({flow.peer for flow in self.flows if flow.inbound}), 2)
        self.assertTrue([flow for flow in self.flows if flow.count > 1])

    def test_the_top_of_the_page_and_the_diagram(self):
        self.check_overview(self.flows, ["idle"])
        self.assertIn(f"{len(self.records):,} records from 2 logs", self.browser.texts("#source")[0])
        self.assertIn(f" {sum(record.get('count', 1) for record in self.lookups)} answered lookups", self.browser.texts("#panel")[0])

    def test_a_group_sums_its_members(self):
        run_as_printed("postern map east.log west.log --group-by node -o nodes.html", self.folder)
        self.browser.open(self.folder / "nodes.html")
        faces = self.faces("#sandboxes .face")
        self.assertEqual([face[0] for face in faces], ["node east", "node west"])
        for face, node in zip(faces, ["east", "west"]):
            self.check_face(face, by(self.flows, "node")[node])
            self.assertIn("2 sandboxes", face[1])
        self.browser.click("#sandboxes .face", "node west")
        self.check_panel(by(self.flows, "node")["west"])

    def test_totals_follow_the_lines_that_are_hidden(self):
        for stroke, name in NAMES.items():
            self.browser.click("#strokes button", name)
            self.check_overview([flow for flow in self.flows if flow.stroke != stroke])
            self.assertIn(f"Hidden: {name.lower()}.", self.browser.texts("#scope")[0])
            self.browser.click("#scope button")
        self.check_overview(self.flows, ["idle"])

    def test_a_search_counts_only_the_flows_that_it_finds(self):
        for words, test, idle in [
            ("model", lambda flow: "model" in flow.credentials, []), ("git", lambda flow: flow.process == "git", []),
            ("west", lambda flow: flow.node == "west", ["idle"]), ("ambiguous", lambda flow: flow.reason == "ambiguous-path", []),
            ("node test:8443", lambda flow: (flow.process, flow.peer) == ("node", "api.test:8443"), []),
        ]:
            self.browser.press("/", *words)
            self.check_overview([flow for flow in self.flows if test(flow)], idle)
            self.assertEqual(self.browser.texts("#matches"), [""])
            self.browser.click("#scope button")
        self.browser.press("/", *"/upload")
        self.assertIn("match only by a sampled record", self.browser.texts("#matches")[0])

    def test_a_credential_counts_only_the_flows_that_had_it(self):
        for name in "model", "repo":
            self.browser.click(f"#panel .face[title={name}]")
            self.check_panel([flow for flow in self.flows if name in flow.credentials])
            self.browser.click("#panel nav button")

    def test_a_top_denial_counts_only_its_reason(self):
        denials = by([flow for flow in self.flows if flow.verdict != "allow"], "peer", "verdict", "reason")
        cells = self.browser.texts("#denials td")
        self.assertEqual(len(cells), 25)
        for at in range(5):
            count, peer, who, reason, _ = cells[at * 5:][:5]
            flows = denials[peer, "deny" if count.endswith("denied") else "would-deny", reason]
            sandboxes = list(by(flows, "sandbox"))
            self.assertEqual((count.split()[0], who), (f"{total(flows):,}", f"{len(sandboxes)} sandboxes" if sandboxes[1:] else sandboxes[0]))
            self.activate("#denials td button", at)
            self.check_panel(flows)
        self.assertIn(f"And {len(denials) - 5} others", self.browser.texts("#denials")[0])

    def test_each_row_and_line_down_to_its_records_and_command(self):
        for selector, groups in ("#sandboxes .face", by(self.flows, "sandbox")), ("#peers .face", by(self.flows, "peer")):
            for at, (label, *_) in enumerate(self.faces(selector)):
                if label != "idle":
                    self.activate(selector, at)
                    self.check_panel(groups[label])
        for at, title in enumerate(self.browser.texts("#lines title")):
            self.activate("#lines .line", at)
            self.check_panel(self.lines(self.flows)[title])

    def test_a_failure_after_an_allow_is_never_a_plain_allow(self):
        ours = [flow for flow in self.flows if flow.sandbox == "web on east"]
        failed = {reason: total(some) for reason, some in by(by(ours, "outcome")["failed"], "reason").items()}
        self.assertLessEqual(FAILURES, set(failed))

        def output(command):
            return run_as_printed(f"{command} --sandbox web --from - <east.log", self.folder)

        for rows in json.loads(output("postern flows --json")), json.loads(output("postern flows --json --verdict failed")), self.live:
            self.assertEqual({reason: sum(row["count"] for row in rows if row.get("failed") and row["reason"] == reason)
                              for reason in FAILURES}, {reason: failed[reason] for reason in FAILURES})
            self.assertFalse([row for row in rows if row.get("failed") and row["reason"] == "allowed"])
        self.assertCountEqual([(row["reason"], row["count"], row["bytesOut"] >= 5000) for row in self.live if row.get("port") == 7000],
                              [("connect-failed", 1, False), ("allowed", 1, True)])
        self.assertEqual([(row["reason"], row["count"]) for row in self.live_listed], [("connect-failed", 1)])
        self.assertRegex(output("postern flows"), r"gone.test:443 +allow/failed .* resolve-failed\n")
        self.assertRegex(output("postern flows"), r"api.test:8443 +allow .* -\n")
        watched = run_as_printed("cat east.log | postern watch --from -", self.folder)
        self.assertRegex(watched, r"allow/failed +web +gone.test:443 \(resolve-failed\)")
        self.assertRegex(watched, r"allow +web +GET api.test:443/open/1 200")
        self.assertEqual(json.loads(output("postern map --json"))["totals"]["failed"]["count"], sum(failed.values()))
        self.assertIn("2 failed", output("postern map --format dot"))
        words = [node.text for node in ElementTree.fromstring(output("postern map --format svg")).iter() if node.tag.endswith("text")]
        self.assertLess(words.index("ALLOWED, BUT FAILED"), words.index("gone.test:443"))
        self.assertLess(words.index("gone.test:443"), words.index("REACHED"))


if __name__ == "__main__":
    if "POSTERN_TEST_CGROUP" not in os.environ:
        with own_cgroup("map") as cgroup:
            sys.exit(run_isolated(__file__, sys.argv[1:], cgroup / "suite", POSTERN_TEST_CGROUP=str(cgroup),
                                  POSTERN_BUILD=str(POSTERN.parents[1]), PYTHONDONTWRITEBYTECODE="1"))
    os.umask(0o022)
    testbed.set_up(POSTERN.parents[1], Path(os.environ["POSTERN_TEST_CGROUP"]), servers=None)
    unittest.main()
