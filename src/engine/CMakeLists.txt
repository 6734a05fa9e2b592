norma_layer(engine USES norma_plan norma_chat PRIVATE norma_models norma_reference norma_cpu norma_cuda)
