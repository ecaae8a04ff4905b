# Separate targets, so that a program links only what it needs.
configure_file(version.hpp.in ${PROJECT_BINARY_DIR}/generated/common/version.hpp)
postern_library(postern_base FOLDERS . USES Boost::json OpenSSL::Crypto fmt::fmt Threads::Threads)
target_include_directories(postern_base PUBLIC ${PROJECT_BINARY_DIR}/generated)
postern_library(postern_messages FOLDERS messages USES postern_base)
postern_library(postern_async FOLDERS async USES postern_messages spdlog::spdlog)
postern_library(postern_privileges FOLDERS privileges USES postern_base)
postern_library(postern_confinement FOLDERS confinement USES postern_privileges PkgConfig::seccomp)
postern_library(postern_git FOLDERS git USES postern_base PkgConfig::re2)
postern_library(postern_url FOLDERS url USES postern_base Boost::url)
postern_library(postern_policy FOLDERS policy USES postern_base)
postern_library(postern_requests FOLDERS policy/requests USES postern_policy)
postern_library(postern_policy_loader FOLDERS policy/loader
                USES postern_common postern_requests postern_url PkgConfig::re2 PkgConfig::yaml)
postern_library(postern_common FOLDERS minting worker USES postern_messages postern_policy)
postern_library(postern_host FOLDERS host USES postern_base spdlog::spdlog)
postern_library(postern_tls FOLDERS tls USES postern_base)

file(GLOB presets CONFIGURE_DEPENDS ../presets/*.yaml)
add_custom_command(OUTPUT all_presets.cpp DEPENDS ../presets/embed.cmake ${presets}
                   COMMAND ${CMAKE_COMMAND} -DOUTPUT=all_presets.cpp -P ${PROJECT_SOURCE_DIR}/presets/embed.cmake)
target_sources(postern_policy_loader PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/all_presets.cpp)

# Every program that knows policies has the providers' descriptors. Only the minter has their clients.
file(GLOB descriptors CONFIGURE_DEPENDS providers/*/descriptor.cpp)
target_sources(postern_policy PRIVATE ${descriptors})
set_source_files_properties(${descriptors} PROPERTIES UNITY_GROUP policy)
file(GLOB clients CONFIGURE_DEPENDS providers/*/client.cpp)
postern_library(postern_providers FOLDERS providers USES postern_common CURL::libcurl)
target_sources(postern_providers PRIVATE ${clients})
set_source_files_properties(${clients} PROPERTIES UNITY_GROUP providers)
