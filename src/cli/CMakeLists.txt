find_package(CLI11 CONFIG REQUIRED)

# What both programs share.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(folder_cli OBJECT ${sources})
target_link_libraries(folder_cli PRIVATE CLI11::CLI11
                      PUBLIC fusible_internal fusible::rewrite fusible::onnx fusible::kernels)
target_compile_definitions(folder_cli PRIVATE FUSIBLE_VERSION="${PROJECT_VERSION}")

# A program is a folder with a main and one file for each subcommand.
function(fusible_program name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE folder_cli)
endfunction()

fusible_program(fusible fusible)
target_link_libraries(fusible PRIVATE folder_lsp)
fusible_program(pattern-debug pattern_debug)
