norma_layer(convert USES norma_gguf norma_json PRIVATE norma_models norma_quant norma_text)
# Their loops are written for the vectorizer.
set_source_files_properties(encoding.cpp stream.cpp PROPERTIES COMPILE_OPTIONS -O3)
