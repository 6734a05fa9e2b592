norma_test(models norma_models norma_reference)
