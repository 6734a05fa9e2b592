norma_test(engine norma_engine norma_models)
set_target_properties(test_engine PROPERTIES UNITY_BUILD ON) # Most of each file's compile time is GoogleTest's.
