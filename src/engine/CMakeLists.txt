norma_layer(engine USES norma_plan norma_chat norma_models PRIVATE norma_reference norma_cpu norma_cuda_trust norma_vulkan)
target_include_directories(norma_engine PRIVATE "${PROJECT_SOURCE_DIR}/data")
