norma_layer(quant USES norma_gguf)
target_compile_options(norma_quant PRIVATE -O3)  # Its loops are written for the vectorizer.
