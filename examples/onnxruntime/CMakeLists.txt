# A project of its own: cmake -B build -DCMAKE_PREFIX_PATH=<where ONNX Runtime is installed>
# It links nothing of Fusible, whose library ONNX Runtime loads.
cmake_minimum_required(VERSION 3.25)
project(serve LANGUAGES CXX)

find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
find_library(ONNXRUNTIME_LIBRARY onnxruntime REQUIRED)

add_executable(serve main.cpp)
target_compile_features(serve PRIVATE cxx_std_17)
target_include_directories(serve SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_link_libraries(serve PRIVATE ${ONNXRUNTIME_LIBRARY})
