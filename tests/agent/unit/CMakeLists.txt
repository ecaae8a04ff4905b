find_package(rapidcheck CONFIG REQUIRED)
postern_suite(agent_unit_tests LABEL unit USES postern_control postern_run rapidcheck)
