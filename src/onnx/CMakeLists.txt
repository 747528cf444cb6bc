find_package(ONNX CONFIG REQUIRED)
find_program(PATCHELF patchelf REQUIRED)

# A process may register ONNX's messages only once in a libprotobuf, and Python's `onnx` package does so in the shared
# one. So the library links copies under names of its own. No build option does that for a prebuilt library: conda-forge's
# ONNX comes only as a shared one that needs the shared protobuf, and ONNX_NAMESPACE would take a build of ONNX itself.
function(fusible_private_copy name original)
  get_target_property(source ${original} LOCATION)
  cmake_path(GET source PARENT_PATH source_folder)
  set(copy ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/lib${name}.so)
  if(${source} IS_NEWER_THAN ${copy})
    file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
    execute_process(COMMAND ${PATCHELF} --set-soname lib${name}.so --output ${copy} ${source} COMMAND_ERROR_IS_FATAL ANY)
    execute_process(COMMAND ${PATCHELF} --set-rpath $ORIGIN:${source_folder} ${ARGN} ${copy} COMMAND_ERROR_IS_FATAL ANY)
  endif()
  add_library(${name} SHARED IMPORTED GLOBAL)
  set_target_properties(${name} PROPERTIES IMPORTED_LOCATION ${copy})
  foreach(property IN ITEMS INTERFACE_COMPILE_DEFINITIONS INTERFACE_INCLUDE_DIRECTORIES INTERFACE_LINK_LIBRARIES)
    set_property(TARGET ${name} PROPERTY ${property} $<TARGET_PROPERTY:${original},${property}>)
  endforeach()
endfunction()

get_target_property(protobuf_library protobuf::libprotobuf LOCATION)
execute_process(COMMAND ${PATCHELF} --print-soname ${protobuf_library}
                OUTPUT_VARIABLE protobuf_soname OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
fusible_private_copy(fusible_private_protobuf protobuf::libprotobuf)
fusible_private_copy(fusible_private_onnx ONNX::onnx --replace-needed ${protobuf_soname} libfusible_private_protobuf.so)

fusible_folder(onnx IN onnx USES fusible_private_onnx fusible_private_protobuf nlohmann_json::nlohmann_json)
