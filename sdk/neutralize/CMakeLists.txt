postern_library(postern_neutralize FOLDERS . USES postern_common postern_git PkgConfig::re2)
target_include_directories(postern_neutralize PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/../include>)
