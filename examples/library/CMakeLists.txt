cmake_minimum_required(VERSION 3.25)
project(use_postern CXX)

find_package(postern 0.1 REQUIRED)
add_executable(use_postern main.cpp)
target_link_libraries(use_postern PRIVATE postern::postern)
