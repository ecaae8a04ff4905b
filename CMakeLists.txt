cmake_minimum_required(VERSION 3.25)

# The kernel programs need clang anyway, so it builds everything unless CXX says otherwise.
if(NOT DEFINED CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  find_program(CMAKE_CXX_COMPILER NAMES clang++-19 clang++ REQUIRED)
endif()

project(postern VERSION 0.1.0 DESCRIPTION "Egress control for AI-agent sandboxes" LANGUAGES CXX)

option(POSTERN_TESTS "Build the test suites" OFF)
option(POSTERN_UNITY "Compile each folder as one unit" ON)
option(POSTERN_SANITIZE "Build with ASan and UBSan, and build the fuzzers" OFF)

include(GNUInstallDirs)
include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)

add_subdirectory(bpf)
add_subdirectory(common)
add_subdirectory(userspace-proxy)
if(POSTERN_SANITIZE)
  # The tests spend little time in the rest, and optimising it under the sanitizers triples its build time.
  add_compile_options(-O0)
endif()
add_subdirectory(kube-client)
add_subdirectory(agent)
add_subdirectory(evidence)
add_subdirectory(run)
add_subdirectory(sdk)
add_subdirectory(cli)
include(cmake/manual.cmake)
include(cmake/package.cmake)

if(POSTERN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
