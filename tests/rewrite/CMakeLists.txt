fusible_test(rewrite fusible_rewrite Threads::Threads)
