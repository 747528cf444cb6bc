fusible_folder(support IN rewrite USES Boost::headers)
