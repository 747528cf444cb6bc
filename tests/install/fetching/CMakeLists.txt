cmake_minimum_required(VERSION 3.25)
project(fetching LANGUAGES CXX)

cmake_path(SET checkout NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../..)
include(FetchContent)
FetchContent_Declare(fusible SOURCE_DIR ${checkout})
FetchContent_MakeAvailable(fusible)

add_executable(embed ${checkout}/examples/embed/main.cpp)
target_link_libraries(embed PRIVATE fusible::rewrite)
