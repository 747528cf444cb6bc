fusible_folder(support IN rewrite USES Boost::headers)
set_source_files_properties(older_runtime.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
