norma_layer(plan USES norma_quant)
