postern_library(postern_evidence FOLDERS . advice USES postern_manager postern_policy_loader PkgConfig::zlib)
# libpostern parses records, and must not link the kernel's maps for that.
set_source_files_properties(live_flows.cpp PROPERTIES UNITY_GROUP live_flows)
add_subdirectory(export)
add_subdirectory(map)
