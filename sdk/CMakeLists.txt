add_subdirectory(neutralize)
postern_library(postern_manifest FOLDERS manifest USES postern_manager postern_policy_loader PkgConfig::yaml)

add_library(postern_driver_objects OBJECT)
postern_add_folders(postern_driver_objects backends driver task)
target_link_libraries(postern_driver_objects PUBLIC postern_evidence postern_neutralize postern_privileges)
add_library(postern_driver STATIC)
target_link_libraries(postern_driver PUBLIC postern_driver_objects)

# The holders are linked into programs, and never into the library.
postern_library(postern_holder FOLDERS holder USES postern_driver)
postern_library(postern_local_holder FOLDERS backends/e2b backends/local backends/unconfined
                USES postern_holder postern_run)
postern_library(postern_pod_holder FOLDERS backends/kubernetes USES postern_holder postern_kube_client postern_manifest)

postern_library(postern_tunnel FOLDERS backends/e2b/tunnel USES postern_holder)
postern_library(postern_e2b_client FOLDERS backends/e2b/client USES postern_tunnel postern_confinement CURL::libcurl)
add_executable(postern-e2b backends/e2b/client/main.cpp)
target_link_libraries(postern-e2b PRIVATE postern_e2b_client)
target_link_options(postern-e2b PRIVATE LINKER:--gc-sections)

# The relay runs on any template, so it is static. fmt and spdlog come only as shared libraries or as headers, so the
# few files that it shares are compiled again, and the linker drops what it does not call.
add_executable(postern-relay backends/e2b/relay/main.cpp driver/waits.cpp holder/processes.cpp
               ../run/syscall_filter.cpp)
foreach(file address async/coroutine async/event_loop error host/files host/process host/signals privileges/privileges)
  target_sources(postern-relay PRIVATE ../common/${file}.cpp)
endforeach()
postern_add_folders(postern-relay backends/e2b/relay backends/e2b/tunnel)
target_compile_definitions(postern-relay PRIVATE FMT_HEADER_ONLY SPDLOG_FMT_EXTERNAL)
target_compile_options(postern-relay PRIVATE -ffunction-sections -fdata-sections)
target_link_libraries(postern-relay PRIVATE Boost::headers seccomp)
# It is uploaded to each guest, so it is stripped.
target_link_options(postern-relay PRIVATE LINKER:--gc-sections -s $<$<NOT:$<BOOL:${POSTERN_SANITIZE}>>:-static-pie>
                    -Wno-unused-command-line-argument)
add_dependencies(postern-e2b postern-relay)

# What is installed: the same code, with nothing but the public headers' names exported.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# Raise it when a public struct changes, so that a program built for the old layout never loads the new library.
set(abi 2)
add_library(libpostern SHARED)
add_library(postern::postern ALIAS libpostern)
target_link_libraries(libpostern PRIVATE postern_driver_objects)
target_link_options(libpostern PRIVATE LINKER:--version-script=${exports},--no-undefined,--gc-sections)
target_include_directories(libpostern PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                                  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(libpostern PUBLIC cxx_std_20)
set_target_properties(libpostern PROPERTIES
  OUTPUT_NAME postern EXPORT_NAME postern LINK_DEPENDS ${exports} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  SOVERSION ${abi})

include(CMakePackageConfigHelpers)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/postern)
write_basic_package_version_file(postern-config-version.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS libpostern EXPORT postern)
install(EXPORT postern FILE postern-config.cmake NAMESPACE postern:: DESTINATION ${package})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/postern-config-version.cmake DESTINATION ${package})
install(DIRECTORY include/postern TYPE INCLUDE)
