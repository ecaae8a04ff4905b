postern_suite(agent_tests LABEL e2e USES postern_testbed)
# The lifecycle's tests run a node in their own process, which looks for its workers' program beside itself.
file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
file(CREATE_LINK ../../bin/postern-proxy ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/postern-proxy SYMBOLIC)
