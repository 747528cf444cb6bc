if(NOT FUSIBLE_BUILD_PYTHON)
  return()
endif()

find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# Debian's pyconfig.h includes a header from here, where a compiler with a sysroot of its own does not look.
add_compile_options(-idirafter/usr/include)

# build/python is importable as it is, entry points included.
set(package ${CMAKE_CURRENT_BINARY_DIR}/fusible)
set(metadata ${CMAKE_CURRENT_BINARY_DIR}/fusible-${PROJECT_VERSION}.dist-info)
file(GLOB stale ${CMAKE_CURRENT_BINARY_DIR}/fusible-*.dist-info)  # another version's would hide the entry points
file(REMOVE_RECURSE ${metadata} ${stale})
file(CONFIGURE OUTPUT ${metadata}/METADATA CONTENT "Metadata-Version: 2.1\nName: fusible\nVersion: ${PROJECT_VERSION}\n")
file(CONFIGURE OUTPUT ${metadata}/entry_points.txt CONTENT [[
[torch_dynamo_backends]
fusible = fusible.torch:backend
[vllm.general_plugins]
fusible = fusible.vllm:register
]])
file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ../../lib ${package}/lib SYMBOLIC)  # where a wheel has the libraries

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} fusible/*.py fusible/*.pyi fusible/*.typed)
foreach(file IN LISTS files)
  add_custom_command(OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/${file} DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${file}
                     COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${file} COMMENT "")
endforeach()
list(TRANSFORM files PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(python_core STABLE_ABI NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
set_target_properties(python_core PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
target_link_libraries(python_core PRIVATE fusible_internal fusible::kernels fusible::onnx)
target_compile_definitions(python_core PRIVATE FUSIBLE_VERSION="${PROJECT_VERSION}")
add_custom_target(python_package ALL DEPENDS python_core fusible_onnxruntime ${files})

if(SKBUILD)
  set_target_properties(python_core PROPERTIES INSTALL_RPATH "$ORIGIN/lib;$ORIGIN/lib/fusible")
  install(TARGETS python_core LIBRARY DESTINATION .)
endif()
