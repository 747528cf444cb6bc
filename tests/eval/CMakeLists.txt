fusible_test(eval fusible::rewrite)
