fusible_test(lang fusible::rewrite fusible::onnx)
