norma_layer(blocks USES norma_plan)
