# All of the agent that runs as root. `run` links postern_core too. scripts/root-lines holds it to its size.
set(profile ${PROJECT_SOURCE_DIR}/deploy/daemonset/seccomp.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${profile})
file(READ ${profile} profile)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/agent/core/pods/seccomp_profile.hpp @ONLY
     CONTENT "#pragma once\nconstexpr const char* kSeccompProfileText = R\"json(@profile@)json\";\n")

postern_library(postern_core
                FOLDERS daemon datapath datapath/packet datapath/socket files pods requests survey workers
                USES postern_async postern_host postern_bpf PkgConfig::mnl)
# The manager and the control socket's front need only this of the folder.
set_source_files_properties(requests/wire.cpp PROPERTIES UNITY_GROUP wire)

add_executable(postern-core daemon/main.cpp)
target_link_libraries(postern-core PRIVATE postern_core)
