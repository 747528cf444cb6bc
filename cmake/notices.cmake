# Installs the licence notices of what an install bundles, and of what is compiled into it, in share/fusible/notices.

# One file of each library that is linked statically, renamed, or has code in its headers.
set(compiled_in ANTLR=${FUSIBLE_ANTLR_RUNTIME} onnxruntime=${ONNXRUNTIME_INCLUDE_DIR}/onnxruntime_cxx_api.h)
foreach(package IN ITEMS absl Boost CLI11 fmt LLVM nanobind nlohmann_json ONNX Protobuf)
  if(${package}_DIR)
    file(GLOB config ${${package}_DIR}/*[cC]onfig.cmake)
    list(GET config 0 config)
    list(APPEND compiled_in ${package}=${config})
  endif()
endforeach()

# nanobind holds a copy of robin-map, whose notice pip's package has only at the head of each source.
if(SKBUILD AND EXISTS ${NB_DIR}/ext/robin_map)
  file(READ ${NB_DIR}/ext/robin_map/include/tsl/robin_map.h source)
  string(REGEX REPLACE "\\*/.*" "*/\n" notice "${source}")
  file(WRITE ${PROJECT_BINARY_DIR}/robin-map/LICENSE "${notice}")
  install(DIRECTORY ${PROJECT_BINARY_DIR}/robin-map DESTINATION share/fusible/notices)
endif()

# A wheel or an archive is made to be passed on, so it must have them all. A plain install only warns.
string(CONFIGURE [[
  set(compiled_in "@compiled_in@")
  execute_process(COMMAND "@PROJECT_SOURCE_DIR@/tools/notices" gather "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}"
                  --built "$<TARGET_FILE:fusible>" "$<TARGET_FILE:pattern-debug>" "$<TARGET_FILE:fusible_onnxruntime>"
                  --compiled-in ${compiled_in} RESULT_VARIABLE failed)
  if(failed AND ("@SKBUILD@" OR CMAKE_INSTALL_PREFIX MATCHES "/_CPack_Packages/"))
    message(FATAL_ERROR "A package must carry the notices of its libraries")
  elseif(failed)
    message(WARNING "The install lacks the notices of some libraries")
  endif()
]] gather @ONLY)
install(CODE "${gather}")
