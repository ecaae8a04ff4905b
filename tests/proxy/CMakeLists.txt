postern_library(postern_proxy_rig FOLDERS rig USES postern_proxy)
postern_suite(proxy_tests LABEL proxy USES postern_proxy_rig)

# The sanitizers need system calls and address space that a worker is denied.
if(NOT POSTERN_SANITIZE)
  add_subdirectory(confinement)
endif()
