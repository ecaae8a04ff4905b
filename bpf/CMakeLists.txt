# Compiles the kernel programs, and embeds each object in a header that bpftool writes.

find_program(BPF_CLANG NAMES clang-19 clang REQUIRED)
find_program(BPFTOOL NAMES bpftool PATHS /usr/sbin REQUIRED)

set(flags -target bpf -mcpu=v2 -std=gnu17 -O2 -g -Wall -Wextra -Werror
          -fdebug-prefix-map=${PROJECT_SOURCE_DIR}=.
          -idirafter ${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
list(TRANSFORM bpf_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
list(APPEND flags ${includes})
list(JOIN flags "\n" lines)
file(CONFIGURE OUTPUT compile_flags.txt CONTENT "${lines}\n")

file(GLOB headers CONFIGURE_DEPENDS *.h)
foreach(name hooks family_guard socket_search device)
  add_custom_command(
    OUTPUT ${name}.skel.h
    BYPRODUCTS ${name}.o ${name}.linked.o
    COMMAND ${BPF_CLANG} ${flags} -c ${CMAKE_CURRENT_SOURCE_DIR}/${name}.bpf.c -o ${name}.o
    # Linking drops the DWARF and keeps the BTF.
    COMMAND ${BPFTOOL} gen object ${name}.linked.o ${name}.o
    COMMAND ${BPFTOOL} gen skeleton ${name}.linked.o name ${name}_bpf > ${name}.skel.h
    DEPENDS ${name}.bpf.c ${headers}
    COMMENT "Building the kernel programs in ${name}.bpf.c"
    VERBATIM)
  list(APPEND skeletons ${CMAKE_CURRENT_BINARY_DIR}/${name}.skel.h)
endforeach()

add_custom_target(postern_skeletons DEPENDS ${skeletons})
add_library(postern_bpf INTERFACE)
add_dependencies(postern_bpf postern_skeletons)
target_include_directories(postern_bpf SYSTEM INTERFACE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(postern_bpf INTERFACE PkgConfig::bpf)
