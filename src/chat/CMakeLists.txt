norma_layer(chat USES norma_base norma_gguf norma_text norma_grammar norma_image PRIVATE norma_jinja)
