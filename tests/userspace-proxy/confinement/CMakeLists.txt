postern_suite(confinement_tests LABEL kernel USES postern_proxy_rig)
add_dependencies(confinement_tests postern-proxy)
target_compile_definitions(confinement_tests PRIVATE POSTERN_PROXY="$<TARGET_FILE:postern-proxy>")
