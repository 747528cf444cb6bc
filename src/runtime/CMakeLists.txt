fusible_folder(runtime IN kernels USES nlohmann_json::nlohmann_json Threads::Threads)
