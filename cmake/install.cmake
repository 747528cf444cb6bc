# `cmake --install`, and the package that `find_package(fusible)` reads.

include(CMakePackageConfigHelpers)

foreach(target IN ITEMS fusible_rewrite fusible_onnx fusible_kernels)
  if(TARGET ${target})
    install(TARGETS ${target} EXPORT fusible LIBRARY DESTINATION lib)
  endif()
endforeach()
install(DIRECTORY include/fusible DESTINATION include)
install(DIRECTORY patterns DESTINATION share/fusible)

# The public headers show no type of a dependency, so the package needs none.
install(EXPORT fusible NAMESPACE fusible:: FILE fusible-config.cmake DESTINATION lib/cmake/fusible)
write_basic_package_version_file(fusible-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/fusible-config-version.cmake DESTINATION lib/cmake/fusible)
