fusible_folder(rewrite IN rewrite USES Boost::headers nlohmann_json::nlohmann_json)
target_compile_definitions(folder_rewrite PRIVATE FUSIBLE_VERSION="${PROJECT_VERSION}")
