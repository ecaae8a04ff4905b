add_subdirectory(policy)
add_subdirectory(harness/neutralize)

configure_file(version.hpp.in ${PROJECT_BINARY_DIR}/generated/agent/version.hpp)
postern_library(postern_agent FOLDERS host datapath audit credentials leases sandbox control run workspace evidence advice
                USES postern_common postern_policy_loader postern_bpf PkgConfig::seccomp spdlog::spdlog
                     PkgConfig::prometheus PkgConfig::zlib $<LINK_ONLY:postern_neutralize>)
# libpostern parses records, and must not link the kernel's maps for that.
set_source_files_properties(evidence/live_flows.cpp PROPERTIES UNITY_GROUP live_flows)
target_include_directories(postern_agent PUBLIC ${PROJECT_BINARY_DIR}/generated)

add_subdirectory(kubernetes)
add_subdirectory(evidence/map)
add_subdirectory(harness)

postern_library(postern_cli FOLDERS cli
                USES postern_agent postern_driver postern_manifest postern_map postern_neutralize CLI11::CLI11 OpenSSL::SSL)
add_executable(postern cli/main.cpp)
target_link_libraries(postern PRIVATE postern_cli postern_holder)
# gRPC and libcurl are slow to load, so they are in a program of their own, which `postern run` never starts.
add_executable(postern-kubernetes cli/kubernetes/main.cpp)
target_link_libraries(postern-kubernetes PRIVATE postern_cli postern_kubernetes postern_pod_holder)
# postern starts the programs that it finds beside itself.
add_dependencies(postern postern-minter postern-proxy)
add_dependencies(postern-kubernetes postern-minter postern-proxy)
