postern_suite(agent_tests LABEL e2e USES postern_testbed)
# The lifecycle's tests run a node in their own process, which looks for these programs beside itself.
file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
foreach(program postern-compiler postern-proxy)
  file(CREATE_LINK ../../bin/${program} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${program} SYMBOLIC)
endforeach()
