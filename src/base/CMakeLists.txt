find_package(fmt REQUIRED GLOBAL)
find_package(nlohmann_json REQUIRED GLOBAL)
find_package(Threads REQUIRED GLOBAL)
norma_layer(base USES fmt::fmt PRIVATE nlohmann_json::nlohmann_json Threads::Threads)
