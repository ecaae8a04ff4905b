postern_library(postern_proxy FOLDERS . base body codec dns flows git graphql guards http io json learn llm mask mcp pipeline
                                      process relay settings sigv4 tls upstream
                USES postern_common postern_confinement postern_requests postern_tls OpenSSL::SSL PkgConfig::cares PkgConfig::ldns
                     PkgConfig::decoders PkgConfig::nghttp2)

add_executable(postern-proxy main.cpp)
target_link_libraries(postern-proxy PRIVATE postern_proxy)
