norma_test(files norma_quant)
