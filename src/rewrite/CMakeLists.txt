fusible_folder(rewrite IN rewrite)
