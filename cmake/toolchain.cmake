# Language level, warnings and hardening for every target, and the function that declares a library.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# Assertions guard invariants, so they stay on in a release.
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(CheckPIESupported)
check_pie_supported()
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_compile_options(-Wall -Wextra -Wconversion -Werror -fstack-protector-strong -fstack-clash-protection)
# Designated initialisers are how this code leaves a field at its default.
add_compile_options(-Wno-missing-field-initializers)
add_link_options(LINKER:-z,relro,-z,now,-z,noexecstack,--as-needed)

if(POSTERN_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  # These programs are large and many, and none is shipped, so the faster linker links them.
  add_link_options(-fsanitize=address,undefined -fuse-ld=lld)
elseif(NOT CMAKE_BUILD_TYPE STREQUAL Debug)
  add_compile_options(-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3)
endif()

# Gives TARGET the C++ sources that stand directly in each of the folders named after it. With POSTERN_UNITY, a
# folder is compiled as one, in under a third of the time: so the private names of its files must differ.
function(postern_add_folders target)
  foreach(folder IN LISTS ARGN)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
    target_sources(${target} PRIVATE ${sources})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${POSTERN_UNITY} UNITY_BUILD_MODE GROUP)
endfunction()

# postern_library(NAME FOLDERS folder... USES library...)
function(postern_library name)
  cmake_parse_arguments(arg "" "" "FOLDERS;USES" ${ARGN})
  add_library(${name} STATIC)
  postern_add_folders(${name} ${arg_FOLDERS})
  target_link_libraries(${name} PUBLIC ${arg_USES})
endfunction()
