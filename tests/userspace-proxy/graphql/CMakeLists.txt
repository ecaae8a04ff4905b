postern_suite(graphql_tests LABEL proxy USES postern_proxy_rig)

# tests/clients/graphql_test.py compares it with npm's graphql.
add_executable(graphql-fields main.cpp)
target_link_libraries(graphql-fields PRIVATE postern_proxy)
