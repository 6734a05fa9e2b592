norma_test(cpu norma_cpu norma_reference)
set_target_properties(test_cpu PROPERTIES UNITY_BUILD ON)
