postern_library(postern_cli FOLDERS .
                USES postern_control postern_run postern_driver postern_manifest postern_map postern_neutralize
                     postern_export CLI11::CLI11 OpenSSL::SSL)
add_executable(postern main.cpp)
target_link_libraries(postern PRIVATE postern_cli postern_local_holder)
# gRPC is slow to load, so it is in a program of its own, which `postern run` never starts.
add_executable(postern-kubernetes kubernetes/main.cpp)
target_link_libraries(postern-kubernetes PRIVATE postern_cli postern_kubernetes postern_pod_holder)
# postern starts the programs that it finds beside itself.
add_dependencies(postern postern-compiler postern-core postern-e2b postern-front postern-manager postern-minter
                 postern-proxy)
