postern_suite(task_tests LABEL unit USES postern_driver)
target_compile_definitions(task_tests PRIVATE POSTERN_PROGRAM="$<TARGET_FILE:postern>")
add_dependencies(task_tests postern)
