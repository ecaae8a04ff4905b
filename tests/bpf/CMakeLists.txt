find_package(rapidcheck CONFIG REQUIRED)
postern_suite(kernel_tests LABEL kernel USES postern_testbed rapidcheck)
add_subdirectory(escape)
add_subdirectory(guest)
