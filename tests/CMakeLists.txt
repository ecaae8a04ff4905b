find_package(GTest CONFIG REQUIRED)

# Tests convert freely between sizes and descriptors, and gain nothing from being optimised.
add_compile_options(-Wno-conversion -Wno-sign-compare -U_FORTIFY_SOURCE -O0)
add_compile_definitions(POSTERN_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

# postern_suite(NAME LABEL label USES library...): one GoogleTest program from the current folder.
function(postern_suite name)
  cmake_parse_arguments(arg "" "LABEL" "USES" ${ARGN})
  add_executable(${name})
  postern_add_folders(${name} .)
  target_link_libraries(${name} PRIVATE ${arg_USES} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES LABELS ${arg_LABEL} TIMEOUT 1200)
endfunction()

add_subdirectory(support)
add_subdirectory(unit/policy)
add_subdirectory(unit/proxy)
add_subdirectory(unit/agent)
add_subdirectory(unit/kubernetes)
add_subdirectory(proxy)

if(POSTERN_SANITIZE)
  add_subdirectory(fuzz)
else()
  add_subdirectory(kernel)
  add_subdirectory(e2e)
  add_subdirectory(install)
  add_subdirectory(bench/load)
endif()
