find_program(FUSIBLE_JAVA java REQUIRED)
find_file(FUSIBLE_ANTLR_JAR NAMES antlr4.jar antlr-4.13.1-complete.jar PATH_SUFFIXES ../lib ../share/java REQUIRED)
find_path(FUSIBLE_ANTLR_INCLUDE antlr4-runtime.h PATH_SUFFIXES antlr4-runtime REQUIRED)
find_library(FUSIBLE_ANTLR_RUNTIME libantlr4-runtime.a REQUIRED)

set(grammar ${PROJECT_SOURCE_DIR}/grammar/Fuse.g4)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/FuseLexer.cpp ${generated}/FuseLexer.h ${generated}/FuseParser.cpp ${generated}/FuseParser.h
  COMMAND ${FUSIBLE_JAVA} -jar ${FUSIBLE_ANTLR_JAR} -Dlanguage=Cpp -no-listener -package fusible -Werror
          -Xexact-output-dir -o ${generated} Fuse.g4
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/grammar
  DEPENDS ${grammar}
  COMMENT "Generating the parser")

set(parser ${generated}/FuseLexer.cpp ${generated}/FuseParser.cpp)
set_source_files_properties(${parser} PROPERTIES COMPILE_OPTIONS -w SKIP_UNITY_BUILD_INCLUSION ON)

fusible_folder(syntax IN rewrite USES ${FUSIBLE_ANTLR_RUNTIME} Threads::Threads Boost::headers)
target_sources(folder_syntax PRIVATE ${parser})
target_include_directories(folder_syntax SYSTEM PRIVATE ${FUSIBLE_ANTLR_INCLUDE} ${generated})
target_compile_definitions(folder_syntax PRIVATE ANTLR4CPP_STATIC)

# patterns/ is parsed here, so that no run of the library pays for it.
add_executable(embed_patterns embed/main.cpp)
set_target_properties(embed_patterns PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(embed_patterns PRIVATE folder_support folder_graph folder_syntax)

file(GLOB_RECURSE patterns CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/patterns/*.fuse)
add_custom_command(
  OUTPUT ${generated}/embedded_files.cpp
  COMMAND embed_patterns ${generated}/embedded_files.cpp ${PROJECT_SOURCE_DIR}/patterns ${patterns}
  DEPENDS embed_patterns ${patterns}
  COMMENT "Embedding patterns/")
add_library(embedded_patterns OBJECT ${generated}/embedded_files.cpp)
set_target_properties(embedded_patterns PROPERTIES UNITY_BUILD OFF)
target_link_libraries(embedded_patterns PRIVATE fusible_internal)
target_link_libraries(fusible_rewrite PRIVATE $<BUILD_INTERFACE:embedded_patterns>)
