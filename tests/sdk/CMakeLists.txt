add_subdirectory(holder)
add_subdirectory(task)

# It sees only what an installed program would. tests/clients and tests/cluster run it on the other backends.
add_executable(driver_conformance)
postern_add_folders(driver_conformance conformance)
target_link_libraries(driver_conformance PRIVATE postern::postern GTest::gmock GTest::gtest_main)
add_dependencies(driver_conformance postern postern-kubernetes)
add_test(NAME driver_conformance COMMAND driver_conformance --gtest_brief=1 --gtest_filter=-Sandboxed*)
set_tests_properties(driver_conformance PROPERTIES LABELS unit TIMEOUT 1200)

# The install suite builds the example against the installed library. Here it gets the warnings and the linter.
add_library(library_example OBJECT ${PROJECT_SOURCE_DIR}/examples/library/main.cpp)
target_link_libraries(library_example PRIVATE postern::postern)
