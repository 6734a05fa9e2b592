norma_test(images norma_engine norma_reference norma_cpu)
set_target_properties(test_images PROPERTIES UNITY_BUILD ON) # Most of each file's compile time is GoogleTest's.
