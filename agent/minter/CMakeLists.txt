# It borrows the worker's confinement and resolver. The worker does not link libcurl.
postern_library(postern_minter FOLDERS . providers USES postern_proxy CURL::libcurl)

add_executable(postern-minter main.cpp)
target_link_libraries(postern-minter PRIVATE postern_minter)
