# The host hands the library its API as a table of functions, so it needs ONNX Runtime's headers and links none of it.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)

# It shares one table with src/onnx, whose library would bring a second protobuf into the host.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(fusible_onnxruntime MODULE ${sources} ../onnx/element_type.cpp)
add_library(fusible::onnxruntime ALIAS fusible_onnxruntime)
set_target_properties(fusible_onnxruntime PROPERTIES EXPORT_NAME onnxruntime CXX_VISIBILITY_PRESET hidden)
target_include_directories(fusible_onnxruntime SYSTEM PRIVATE ${ONNXRUNTIME_INCLUDE_DIR})
target_compile_definitions(fusible_onnxruntime PRIVATE ORT_API_MANUAL_INIT)
target_link_libraries(fusible_onnxruntime PRIVATE fusible_internal fusible::kernels)
# ONNX Runtime closes a library with the options that loaded it, and LLVM cannot be unloaded.
target_link_options(fusible_onnxruntime PRIVATE LINKER:-z,nodelete)
