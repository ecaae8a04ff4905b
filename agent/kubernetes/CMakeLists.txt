set(generated ${PROJECT_BINARY_DIR}/generated/proto)
file(MAKE_DIRECTORY ${generated})
add_custom_command(OUTPUT ${generated}/kubelet.pb.cc ${generated}/kubelet.pb.h
                   COMMAND ${PROTOC} --cpp_out=${generated} -I${CMAKE_CURRENT_SOURCE_DIR}/csi kubelet.proto
                   DEPENDS csi/kubelet.proto)
add_library(postern_kubelet_messages STATIC ${generated}/kubelet.pb.cc)
target_compile_options(postern_kubelet_messages PRIVATE -w)
target_include_directories(postern_kubelet_messages SYSTEM PUBLIC ${generated})
target_link_libraries(postern_kubelet_messages PUBLIC PkgConfig::protobuf)

postern_library(postern_kubernetes FOLDERS csi watch
                USES postern_front postern_daemon postern_kube_client postern_kubelet_messages PkgConfig::grpc)
