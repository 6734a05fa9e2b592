norma_test(files norma_convert norma_quant)
