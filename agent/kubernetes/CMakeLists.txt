set(generated ${PROJECT_BINARY_DIR}/generated/proto)
file(MAKE_DIRECTORY ${generated})
add_custom_command(OUTPUT ${generated}/kubelet.pb.cc ${generated}/kubelet.pb.h
                   COMMAND ${PROTOC} --cpp_out=${generated} -I${CMAKE_CURRENT_SOURCE_DIR}/csi kubelet.proto
                   DEPENDS csi/kubelet.proto)
add_library(postern_kubelet_messages STATIC ${generated}/kubelet.pb.cc)
target_compile_options(postern_kubelet_messages PRIVATE -w)
target_include_directories(postern_kubelet_messages SYSTEM PUBLIC ${generated})
target_link_libraries(postern_kubelet_messages PUBLIC PkgConfig::protobuf)

set(profile ${PROJECT_SOURCE_DIR}/deploy/daemonset/seccomp.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${profile})
file(READ ${profile} profile)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/agent/kubernetes/seccomp_profile.hpp @ONLY
     CONTENT "#pragma once\nconstexpr const char* kSeccompProfileText = R\"json(@profile@)json\";\n")

postern_library(postern_kubernetes FOLDERS . api coverage csi pods
                USES postern_control postern_kubelet_messages PkgConfig::curl PkgConfig::grpc Threads::Threads)
