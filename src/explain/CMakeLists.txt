fusible_folder(explain IN rewrite USES nlohmann_json::nlohmann_json)
