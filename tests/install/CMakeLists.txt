postern_suite(install_tests LABEL install USES postern_testbed)
