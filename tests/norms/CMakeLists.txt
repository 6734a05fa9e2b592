# The instruction sets under test are those of tests/cpu, with whatever it links to reach them.
get_target_property(cpu_libraries test_cpu LINK_LIBRARIES)
norma_test(norms norma_api norma_models ${cpu_libraries})
target_sources(test_norms PRIVATE ../cpu/kernels_under_test.cpp ../support/allocations.cpp)
set_target_properties(test_norms PROPERTIES UNITY_BUILD ON)
