norma_layer(backends/reference USES norma_plan)
