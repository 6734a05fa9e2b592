norma_test(api norma_shared norma_models)
