norma_layer(models USES norma_blocks)
