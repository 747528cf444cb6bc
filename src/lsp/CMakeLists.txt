# Only the `fusible` command holds the language server.
find_package(Boost CONFIG REQUIRED COMPONENTS url)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(folder_lsp OBJECT ${sources})
target_link_libraries(folder_lsp PRIVATE fusible_internal Boost::url nlohmann_json::nlohmann_json)
target_compile_definitions(folder_lsp PRIVATE FUSIBLE_VERSION="${PROJECT_VERSION}")
