fusible_folder(eval IN rewrite)
