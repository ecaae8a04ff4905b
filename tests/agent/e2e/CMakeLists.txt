postern_suite(agent_tests LABEL e2e USES postern_testbed)
