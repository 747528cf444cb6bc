fusible_folder(match IN rewrite)
