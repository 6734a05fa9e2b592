norma_layer(quant USES norma_gguf)
