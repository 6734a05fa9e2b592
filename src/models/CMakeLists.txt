norma_layer(models USES norma_blocks norma_json norma_image)

# The models are short files with the same headers, and each runs once, at load.
set_target_properties(norma_models PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(norma_models PRIVATE -Og)
