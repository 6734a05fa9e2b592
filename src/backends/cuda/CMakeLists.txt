norma_layer(backends/cuda USES norma_plan)
