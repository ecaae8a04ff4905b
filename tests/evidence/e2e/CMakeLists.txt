add_executable(evidence_tests)
postern_add_folders(evidence_tests .)
target_link_libraries(evidence_tests PRIVATE postern_testbed)
# The suite has no route out, so cosign is fetched first. Without it, its test says so.
add_test(NAME evidence_tests
         COMMAND sh -c [[POSTERN_TOOLS=$("$0" cosign=3.0.4) exec "$1" --gtest_brief=1]]
                 ${PROJECT_SOURCE_DIR}/scripts/conda-tool $<TARGET_FILE:evidence_tests>)
set_tests_properties(evidence_tests PROPERTIES LABELS e2e TIMEOUT 1200)
