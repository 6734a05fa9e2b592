# From 7.83, libcurl keeps credentials from another port as it does from another host.
find_package(CURL 7.85 REQUIRED GLOBAL)
find_package(OpenSSL REQUIRED GLOBAL COMPONENTS Crypto)
norma_layer(hub USES norma_base PRIVATE norma_convert norma_gguf norma_json CURL::libcurl OpenSSL::Crypto)
target_compile_options(norma_hub PRIVATE -Og) # The time goes on the network and on hashing.
