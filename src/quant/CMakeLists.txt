norma_layer(quant USES norma_gguf)
target_compile_options(norma_quant PRIVATE -O3)  # Its loops are written for the vectorizer.
# Its vectors are explicit, and none is passed to a function of another file.
set_source_files_properties(search.cpp PROPERTIES COMPILE_OPTIONS "-O2;-Wno-psabi")
