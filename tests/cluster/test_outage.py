"""A Secret's deadline, in real time, while the API server comes and goes. It is slow, and not among the default
modules."""

import copy
import time
import unittest

from rig import cluster
from rig.pods import MAIN_KEY, answer_to, start_neighbours
from rig.workshop import until

LIMIT = 60


class Outage(unittest.TestCase):
    def test_only_the_time_in_which_the_api_server_answers_counts(self):
        rig = cluster.current
        settings = copy.deepcopy(rig.values["settings"])
        settings["kubernetes"]["republishSeconds"] = LIMIT
        rig.install(settings=settings)
        self.addCleanup(rig.install)
        rig.need_node()
        main, _ = start_neighbours()
        self.addCleanup(start_neighbours)
        main.await_ready()
        volume, cgroup = main.volume, main.cgroup()

        until("the Secret to be sent", lambda: rig.node.unsent_seconds(cgroup) < LIMIT / 4)
        rig.shop.stop("api")
        try:
            time.sleep(LIMIT + 15)
            self.assertNotIn("RepublishOverdue", rig.node.shell(f"cat {volume}/status.json"))
        finally:
            rig.plane.start()
        until("the key to be used", lambda: answer_to(MAIN_KEY) in main.curl("https://api.test/"))

        rig.plane.kubectl("-n", "agents", "delete", "secret", "main")
        main.await_status("overdue", lambda status: "RepublishOverdue" in status["problems"])
        self.assertIn("503", main.curl("--fail https://api.test/"))
