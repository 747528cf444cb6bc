fusible_test(explain fusible_rewrite)
