add_subdirectory(policy)

configure_file(version.hpp.in ${PROJECT_BINARY_DIR}/generated/agent/version.hpp)
postern_library(postern_agent FOLDERS host datapath audit credentials leases sandbox control run
                USES postern_common postern_policy_loader postern_bpf PkgConfig::seccomp spdlog::spdlog)
target_include_directories(postern_agent PUBLIC ${PROJECT_BINARY_DIR}/generated)

postern_sources(cli_sources cli)
add_executable(postern cli/main.cpp ${cli_sources})
target_link_libraries(postern PRIVATE postern_agent CLI11::CLI11 OpenSSL::SSL)
# postern starts the worker and the minter that it finds beside itself.
add_dependencies(postern postern-minter postern-proxy)
