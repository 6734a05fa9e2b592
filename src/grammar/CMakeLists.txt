find_package(nlohmann_json REQUIRED)
norma_layer(grammar USES norma_text nlohmann_json::nlohmann_json PRIVATE PkgConfig::unicode)
