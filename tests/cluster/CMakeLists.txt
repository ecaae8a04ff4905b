# It runs in a pod, whose image has none of this machine's C++ libraries.
add_executable(make-sockets guest/make_sockets.cpp)
set_target_properties(make-sockets PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_link_options(make-sockets PRIVATE -static)
