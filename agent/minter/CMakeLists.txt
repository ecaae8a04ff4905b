postern_library(postern_minter FOLDERS .
                USES postern_providers postern_confinement postern_tls CURL::libcurl OpenSSL::SSL PkgConfig::cares)

add_executable(postern-minter main.cpp)
target_link_libraries(postern-minter PRIVATE postern_minter)
