find_package(rapidcheck CONFIG REQUIRED)

postern_suite(policy_test LABEL unit USES postern_policy_loader rapidcheck)
# The same cases on every run. Run the program by hand for new ones.
set_tests_properties(policy_test PROPERTIES ENVIRONMENT RC_PARAMS=seed=1)
