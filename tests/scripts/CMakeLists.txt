add_test(NAME lint_test COMMAND /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/lint_test.py)
set_tests_properties(lint_test PROPERTIES LABELS unit TIMEOUT 1200)
