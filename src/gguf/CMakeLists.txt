norma_layer(gguf USES norma_base)
