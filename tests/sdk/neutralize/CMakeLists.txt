postern_suite(neutralize_tests LABEL unit USES postern_neutralize postern_host)
add_dependencies(neutralize_tests postern)
target_compile_definitions(neutralize_tests PRIVATE POSTERN_PROGRAM="$<TARGET_FILE:postern>")
