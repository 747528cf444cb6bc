fusible_test(graph fusible::rewrite)
