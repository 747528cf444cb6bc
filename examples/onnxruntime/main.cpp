// Runs a language model in ONNX Runtime with Fusible's kernels, and prints the start of its last output row.
//
//   fusible rewrite examples/llama.onnx --onnxruntime-kernels -o fused.onnx
//   serve lib/libfusible_onnxruntime.so fused.onnx 5 17 42
#include <cstdint>
#include <cstdio>
#include <exception>
#include <string>
#include <vector>

#include <onnxruntime_cxx_api.h>

int main(int count, char** arguments) try {
  if (count < 4) {
    std::fputs("usage: serve LIBRARY MODEL TOKEN...\n", stderr);
    return 2;
  }
  const Ort::Env environment;
  Ort::SessionOptions options;
  options.RegisterCustomOpsLibrary(arguments[1]);  // all that Fusible adds
  Ort::Session session(environment, arguments[2], options);

  std::vector<std::int64_t> tokens;
  for (int index = 3; index < count; ++index) tokens.push_back(std::stoll(arguments[index]));
  std::vector<std::int64_t> mask(tokens.size(), 1);
  const std::int64_t shape[] = {1, count - 3};
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const Ort::Value inputs[] = {Ort::Value::CreateTensor(memory, tokens.data(), tokens.size(), shape, 2),
                               Ort::Value::CreateTensor(memory, mask.data(), mask.size(), shape, 2)};
  const char* const input_names[] = {"input_ids", "attention_mask"};
  const auto first_output = session.GetOutputNameAllocated(0, Ort::AllocatorWithDefaultOptions());
  const char* const output_names[] = {first_output.get()};

  const std::vector<Ort::Value> outputs = session.Run(Ort::RunOptions(), input_names, inputs, 2, output_names, 1);
  const std::int64_t width = outputs[0].GetTensorTypeAndShapeInfo().GetShape().back();
  const float* row = outputs[0].GetTensorData<float>() + (shape[1] - 1) * width;
  for (std::int64_t column = 0; column < width && column < 8; ++column) std::printf("%.6f\n", row[column]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
