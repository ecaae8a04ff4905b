# tests/guest-suites runs this; ctest does not.
add_executable(guest_tests)
postern_add_folders(guest_tests .)
target_link_libraries(guest_tests PRIVATE postern_testbed)
