# The host's code needs no toolkit. All that does is behind open_runtime().
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
norma_layer(backends/cuda SOURCES ${sources} USES norma_plan PRIVATE norma_cuda_runtime)

if(NORMA_CUDA)
  add_library(norma_cuda_runtime STATIC nvidia/runtime.cu nvidia/failure.cpp)
  # As on the CPU, the compiler may fuse no float operations.
  set_target_properties(norma_cuda_runtime PROPERTIES CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden UNITY_BUILD OFF
    COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CUDA>:-fmad=false;--expt-relaxed-constexpr>")
  target_link_libraries(norma_cuda_runtime PRIVATE CUDA::cudart_static)
else()
  add_library(norma_cuda_runtime STATIC nvidia/absent.cpp)
endif()
target_include_directories(norma_cuda_runtime PRIVATE "${PROJECT_BINARY_DIR}/layers/cuda")
target_link_libraries(norma_cuda_runtime PRIVATE norma_plan)
