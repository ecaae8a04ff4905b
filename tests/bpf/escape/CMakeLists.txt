postern_suite(escape_tests LABEL kernel USES postern_testbed)
