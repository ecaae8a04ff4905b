add_subdirectory(core)
add_subdirectory(manager)
add_subdirectory(minter)

add_executable(postern-compiler compiler/main.cpp)
target_link_libraries(postern-compiler PRIVATE postern_policy_loader postern_confinement)

postern_library(postern_front FOLDERS front USES postern_async postern_common postern_confinement postern_host)
postern_library(postern_status FOLDERS status USES postern_front PkgConfig::prometheus)
postern_library(postern_control FOLDERS control USES postern_daemon postern_front postern_policy_loader postern_url)
# The commands link the client and the settings, and postern-front links only the routes.
set_source_files_properties(control/api.cpp PROPERTIES UNITY_GROUP api)
set_source_files_properties(front/http_server.cpp PROPERTIES UNITY_GROUP http_server)
add_executable(postern-front front/main.cpp)
target_link_libraries(postern-front PRIVATE postern_control postern_status)

postern_library(postern_container FOLDERS container USES postern_control)
add_executable(postern-runc container/main.cpp)
target_link_libraries(postern-runc PRIVATE postern_container)

add_subdirectory(kubernetes)
