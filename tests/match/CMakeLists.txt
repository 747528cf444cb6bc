fusible_test(match fusible_rewrite)
