# The host's code that CUDA and Vulkan share. It calls no driver.
norma_layer(backends/gpu USES norma_plan PRIVATE norma_reference)
