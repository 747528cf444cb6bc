fusible_test(verify fusible::kernels fusible::onnx)
