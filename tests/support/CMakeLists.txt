fusible_test(support fusible::rewrite)
