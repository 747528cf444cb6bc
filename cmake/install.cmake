# `cmake --install`, and the package that `find_package(fusible)` reads.

include(CMakePackageConfigHelpers)

install(TARGETS fusible_rewrite fusible_onnx fusible_kernels EXPORT fusible LIBRARY DESTINATION lib)
install(IMPORTED_RUNTIME_ARTIFACTS fusible_private_onnx fusible_private_protobuf LIBRARY DESTINATION lib)
install(TARGETS fusible pattern-debug RUNTIME DESTINATION bin)
# Else CMake leaves room for the install's search path, and the loader takes that empty entry for the current folder.
set_target_properties(fusible_rewrite fusible_onnx fusible_kernels fusible pattern-debug
                      PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
install(DIRECTORY include/fusible DESTINATION include)
install(DIRECTORY patterns DESTINATION share/fusible)

# The public headers show no type of a dependency, so the package needs none.
install(EXPORT fusible NAMESPACE fusible:: FILE fusible-config.cmake DESTINATION lib/cmake/fusible)
write_basic_package_version_file(fusible-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/fusible-config-version.cmake DESTINATION lib/cmake/fusible)
