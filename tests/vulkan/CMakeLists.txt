if(TARGET norma_spirv)
  norma_test(vulkan norma_vulkan norma_models norma_reference)
  set_target_properties(test_vulkan PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()
