norma_layer(plan USES norma_quant PRIVATE Threads::Threads)
