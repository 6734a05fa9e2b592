norma_layer(chat USES norma_base norma_gguf norma_text PRIVATE norma_jinja)
