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

file(GLOB_RECURSE patterns CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/patterns/*.fuse)
file(CONFIGURE OUTPUT ${generated}/patterns.txt CONTENT "${patterns}")  # changes when a file is removed
add_custom_command(
  OUTPUT ${generated}/embedded_files.cpp
  COMMAND ${CMAKE_COMMAND} -D ROOT=${PROJECT_SOURCE_DIR}/patterns -D OUTPUT=${generated}/embedded_files.cpp
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS embed.cmake ${generated}/patterns.txt ${patterns}
  COMMENT "Embedding patterns/")

set(generated_sources ${generated}/FuseLexer.cpp ${generated}/FuseParser.cpp ${generated}/embedded_files.cpp)
set_source_files_properties(${generated_sources} PROPERTIES COMPILE_OPTIONS -w SKIP_UNITY_BUILD_INCLUSION ON)

fusible_folder(lang IN rewrite USES ${FUSIBLE_ANTLR_RUNTIME} Threads::Threads)
target_sources(folder_lang PRIVATE ${generated_sources})
target_include_directories(folder_lang SYSTEM PRIVATE ${FUSIBLE_ANTLR_INCLUDE} ${generated})
target_compile_definitions(folder_lang PRIVATE ANTLR4CPP_STATIC)
