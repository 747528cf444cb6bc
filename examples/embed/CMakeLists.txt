# A project of its own: cmake -B build -DCMAKE_PREFIX_PATH=<where Fusible is installed>
cmake_minimum_required(VERSION 3.25)
project(embed LANGUAGES CXX)

find_package(fusible CONFIG REQUIRED)
add_executable(embed main.cpp)
target_link_libraries(embed PRIVATE fusible::rewrite)
