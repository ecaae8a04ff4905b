# tests/guest-suites runs this; ctest does not.
postern_sources(sources .)
add_executable(guest_tests ${sources})
target_link_libraries(guest_tests PRIVATE postern_testbed)
