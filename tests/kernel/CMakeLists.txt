fusible_test(kernel fusible::kernels)
set_tests_properties(kernel PROPERTIES ENVIRONMENT FUSIBLE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
