norma_layer(api USES norma_base PRIVATE norma_cpu norma_reference)
