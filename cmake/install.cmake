# `cmake --install`, the package that `find_package(fusible)` reads, and CPack's archive. A wheel holds the same tree.

include(CMakePackageConfigHelpers)

install(TARGETS fusible_rewrite fusible_onnx fusible_kernels fusible_onnxruntime EXPORT fusible
        RUNTIME_DEPENDENCY_SET needed LIBRARY DESTINATION lib)
install(TARGETS fusible pattern-debug RUNTIME_DEPENDENCY_SET needed RUNTIME DESTINATION bin)
# What the system does not have travels along, in a folder where it hides nothing from other programs.
install(RUNTIME_DEPENDENCY_SET needed POST_EXCLUDE_REGEXES "^(/usr)?/lib(64)?/" LIBRARY DESTINATION lib/fusible)
# Else CMake leaves room for the install's search path, and the loader takes that empty entry for the current folder.
set_target_properties(fusible_rewrite fusible_onnx fusible_kernels fusible_onnxruntime fusible pattern-debug
                      PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
install(DIRECTORY include/fusible DESTINATION include)
install(DIRECTORY patterns DESTINATION share/fusible)
include(${CMAKE_CURRENT_LIST_DIR}/notices.cmake)

# The public headers show no type of a dependency, so the package needs none.
install(EXPORT fusible NAMESPACE fusible:: FILE fusible-config.cmake DESTINATION lib/cmake/fusible)
write_basic_package_version_file(fusible-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/fusible-config-version.cmake DESTINATION lib/cmake/fusible)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "A rewrite language for tensor graphs")
  include(CPack)
endif()
