postern_library(postern_testbed FOLDERS . USES postern_control postern_run postern_proxy_rig GTest::gmock)
add_dependencies(postern_testbed postern)
