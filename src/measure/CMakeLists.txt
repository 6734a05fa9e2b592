norma_layer(measure USES norma_engine norma_convert)
set_source_files_properties(importance.cpp predictions.cpp PROPERTIES COMPILE_OPTIONS -O3)  # For the vectorizer.
