# Only scripts/bench builds it.
add_executable(postern-load EXCLUDE_FROM_ALL main.cpp)
postern_add_folders(postern-load .)
target_compile_options(postern-load PRIVATE -O2)
target_link_libraries(postern-load PRIVATE postern_host OpenSSL::SSL PkgConfig::nghttp2)
# The `policies` scenario runs it.
add_dependencies(postern-load postern-kubernetes)
