# Each NAME_fuzz.cpp is a libFuzzer program, with its seeds in seeds/NAME/.

set(POSTERN_FUZZ_RUNS 10000 CACHE STRING "How many inputs each fuzzer tries under ctest")

add_custom_target(fuzzers)
file(GLOB sources CONFIGURE_DEPENDS *_fuzz.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM program)
  string(REGEX REPLACE "_fuzz$" "" name ${program})
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE postern_proxy postern_agent postern_driver)
  target_link_options(${program} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${program})

  # libFuzzer writes to the first folder that it is given. That one starts empty, so that a run repeats.
  set(corpus ${CMAKE_CURRENT_BINARY_DIR}/corpus/${name})
  add_test(NAME ${program}
           COMMAND sh -c [[rm -rf "$1" && mkdir -p "$1" && shift && exec "$@"]] sh ${corpus}
                   $<TARGET_FILE:${program}> -seed=1 -runs=${POSTERN_FUZZ_RUNS} -timeout=60 -verbosity=0
                   -print_final_stats=1 -artifact_prefix=${CMAKE_CURRENT_BINARY_DIR}/${name}- ${corpus}
                   ${CMAKE_CURRENT_SOURCE_DIR}/seeds/${name})
  set_tests_properties(${program} PROPERTIES LABELS fuzz TIMEOUT 1200)
endforeach()
