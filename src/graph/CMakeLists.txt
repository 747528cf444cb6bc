fusible_folder(graph IN rewrite USES Boost::headers)
