# The part of the agent that decides, with no privilege. `run` links postern_manager too.
postern_library(postern_manager FOLDERS audit credentials leases lifecycle link workers USES postern_core postern_common)

postern_library(postern_daemon FOLDERS daemon pods USES postern_manager postern_confinement)
# `postern agent` encodes the settings, and needs nothing else of the daemon.
set_source_files_properties(daemon/agent_settings.cpp PROPERTIES UNITY_GROUP agent_settings)

add_executable(postern-manager daemon/main.cpp)
target_link_libraries(postern-manager PRIVATE postern_daemon)
