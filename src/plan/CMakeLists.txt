norma_layer(plan USES norma_quant)
target_include_directories(norma_plan PUBLIC "${PROJECT_SOURCE_DIR}/include")
