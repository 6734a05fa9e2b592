norma_test(cpu norma_cpu norma_reference)
target_sources(test_cpu PRIVATE ../support/allocations.cpp)
# Inlined, its operator delete looks mismatched to g++.
set_source_files_properties(../support/allocations.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(test_cpu PROPERTIES UNITY_BUILD ON)

# The kernels for AMX, AVX-512 and AVX-VNNI once more, over emulated intrinsics, so that any AVX2 machine tests them.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_library(emulated_intrinsics STATIC emulated/intrinsics.cpp emulated/tiles.cpp)
  target_compile_options(emulated_intrinsics PRIVATE -O2 -fwrapv PUBLIC -march=x86-64-v3 -Wno-psabi)

  norma_kernels(emulated_avx512 avx512.h 64 -Og)
  norma_kernels(emulated_avx_vnni avx_vnni.h 32 -Og)
  foreach(kernels norma_kernels_emulated_avx512 norma_kernels_emulated_avx_vnni)
    target_compile_options(${kernels} PRIVATE "-include${CMAKE_CURRENT_SOURCE_DIR}/emulated/intrinsics.h")
    set_target_properties(${kernels} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 EXPORT_COMPILE_COMMANDS OFF)
    target_link_libraries(${kernels} PRIVATE emulated_intrinsics)
    target_link_libraries(test_cpu PRIVATE ${kernels})
  endforeach()
endif()
