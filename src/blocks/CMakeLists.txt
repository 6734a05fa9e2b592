norma_layer(blocks USES norma_plan)
target_compile_options(norma_blocks PRIVATE -Og) # Like the models, they run once, at load.
