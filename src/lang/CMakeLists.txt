fusible_folder(lang IN rewrite USES Threads::Threads)
