postern_suite(run_tests LABEL e2e USES postern_testbed)
