add_subdirectory(core)
add_subdirectory(minter)
postern_library(postern_control FOLDERS control USES postern_core postern_url PkgConfig::prometheus)
add_subdirectory(kubernetes)
