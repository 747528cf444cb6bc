# How folders become the three libraries: fusible::rewrite, fusible::onnx and fusible::kernels.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_UNITY_BUILD_RELOCATABLE ON)
set(CMAKE_INSTALL_RPATH $ORIGIN/../lib $ORIGIN/../lib/fusible)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Designated initialisers leave members out on purpose, and GCC takes a moved variant for an uninitialised one.
# Contraction would make results depend on the compiler.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>
                    -fno-semantic-interposition -ffp-contract=off $<$<BOOL:${FUSIBLE_WERROR}>:-Werror>)
add_link_options(LINKER:--gc-sections,--as-needed)
if(FUSIBLE_SANITIZE)
  # Vendors' functions are called through our own declarations of their types.
  add_compile_options(-fsanitize=${FUSIBLE_SANITIZE} -fno-sanitize=function -fno-sanitize-recover=all -O1 -gline-tables-only)
  add_link_options(-fsanitize=${FUSIBLE_SANITIZE})
endif()
include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=lld FUSIBLE_HAS_LLD)
if(FUSIBLE_HAS_LLD)
  add_link_options(-fuse-ld=lld)
endif()

# What the project's own code sees, and its users do not.
add_library(fusible_internal INTERFACE)
target_include_directories(fusible_internal INTERFACE
                           ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})
target_link_libraries(fusible_internal INTERFACE fmt::fmt)

function(fusible_library name)
  add_library(fusible_${name} SHARED)
  add_library(fusible::${name} ALIAS fusible_${name})
  set_target_properties(fusible_${name} PROPERTIES EXPORT_NAME ${name} LINKER_LANGUAGE CXX)
  target_compile_features(fusible_${name} PUBLIC cxx_std_20)
  target_include_directories(fusible_${name} PUBLIC
                             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
  target_link_libraries(fusible_${name} PUBLIC ${ARGN})
  target_link_options(fusible_${name} PRIVATE LINKER:-Bsymbolic-functions,--exclude-libs,ALL)
  # For FetchContent: a linker with a sysroot, as conda's is, does not follow the library's own search path.
  get_target_property(fmt_library fmt::fmt LOCATION)
  cmake_path(GET fmt_library PARENT_PATH dependencies)
  target_link_options(fusible_${name} INTERFACE $<BUILD_INTERFACE:LINKER:-rpath-link,${dependencies}>)
endfunction()

# fusible_folder(NAME IN library [USES dependency...]) compiles this folder's sources, as the target folder_NAME.
function(fusible_folder name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "IN" "USES")
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(folder_${name} OBJECT ${sources})
  target_link_libraries(folder_${name} PUBLIC fusible_internal ${arg_USES})
  if(NOT TARGET fusible_${arg_IN})
    if(arg_IN STREQUAL "rewrite")
      fusible_library(rewrite)
    else()
      fusible_library(${arg_IN} fusible_rewrite)
    endif()
  endif()
  target_link_libraries(fusible_${arg_IN} PRIVATE $<BUILD_INTERFACE:folder_${name}>)
endfunction()

# fusible_embed(NAME file...) gives folder_NAME a header, NAME_text.h, with each file as a string named for its stem.
function(fusible_embed name)
  set(strings "")
  foreach(file IN LISTS ARGN)
    file(READ ${file} text)
    cmake_path(GET file STEM stem)
    string(APPEND strings "inline constexpr std::string_view ${stem} = R\"text(\n${text})text\";\n")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  file(CONFIGURE OUTPUT ${name}_text.h @ONLY CONTENT
       "#pragma once\n#include <string_view>\nnamespace fusible::${name}::text {\n@strings@}\n")
  target_include_directories(folder_${name} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
