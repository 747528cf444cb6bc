# Every build compiles the fuzzers, so that they keep up. Only `make fuzz` links them.
foreach(name IN ITEMS rules models)
  add_library(fuzzer_${name} OBJECT ${name}.cpp)
  target_link_libraries(fuzzer_${name} PUBLIC fusible_internal fusible::onnx)
  if(FUSIBLE_SANITIZE MATCHES fuzzer)
    add_executable(fuzz_${name})
    target_link_libraries(fuzz_${name} PRIVATE fuzzer_${name} -fsanitize=fuzzer)
  endif()
endforeach()
