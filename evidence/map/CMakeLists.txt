file(GLOB page CONFIGURE_DEPENDS page/*)
add_custom_command(OUTPUT page_parts.cpp DEPENDS embed.cmake ${page}
                   COMMAND ${CMAKE_COMMAND} -DOUTPUT=page_parts.cpp -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)
postern_library(postern_map FOLDERS . USES postern_evidence)
target_sources(postern_map PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page_parts.cpp)
