norma_test(models norma_models norma_reference norma_cpu)
set_target_properties(test_models PROPERTIES UNITY_BUILD ON) # Most of each file's compile time is GoogleTest's.
