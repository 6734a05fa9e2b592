norma_test(api norma_shared norma_models)
target_sources(test_api PRIVATE ../support/allocations.cpp)
