if(NOT POSTERN_SANITIZE)
  postern_library(postern_testbed FOLDERS . USES postern_agent postern_proxy_rig GTest::gmock)
  add_dependencies(postern_testbed postern)
endif()
