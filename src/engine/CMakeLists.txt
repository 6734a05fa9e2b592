norma_layer(engine USES norma_plan norma_text PRIVATE norma_models norma_reference norma_cpu)
