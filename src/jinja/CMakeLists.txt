find_package(nlohmann_json REQUIRED GLOBAL)
norma_layer(jinja USES norma_base norma_text PRIVATE nlohmann_json::nlohmann_json PkgConfig::unicode)
