norma_layer(convert USES norma_gguf PRIVATE norma_models norma_quant norma_text)
set_source_files_properties(stream.cpp PROPERTIES COMPILE_OPTIONS -O3)  # Its loops are written for the vectorizer.
