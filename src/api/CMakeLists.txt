norma_layer(api PRIVATE norma_cpu norma_reference)
target_include_directories(norma_api PUBLIC "${PROJECT_SOURCE_DIR}/include")
