norma_test(verify norma_api norma_engine norma_cluster norma_inspection norma_models norma_cpu norma_reference norma_cuda_trust cuda_emulator)
set_target_properties(test_verify PROPERTIES UNITY_BUILD ON) # Most of each file's compile time is GoogleTest's.
