# The host's code needs no toolkit. All that does is in nvidia/.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
norma_layer(backends/cuda SOURCES ${sources} USES norma_gpu PRIVATE norma_cuda_runtime)

add_library(norma_cuda_check STATIC check/check.cpp)
target_link_libraries(norma_cuda_check PUBLIC norma_cuda)
add_library(norma_cuda_trust STATIC trust/process.cpp trust/trust.cpp)
target_link_libraries(norma_cuda_trust PUBLIC norma_cuda_check)

if(NORMA_CUDA)
  add_library(norma_cuda_runtime STATIC nvidia/runtime.cu nvidia/calls.cpp)
  # As on the CPU, the compiler may fuse no float operations.
  set_target_properties(norma_cuda_runtime PROPERTIES CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden UNITY_BUILD OFF
    COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CUDA>:-fmad=false;--expt-relaxed-constexpr>")
  target_link_libraries(norma_cuda_runtime PRIVATE CUDA::cudart_static)

  # The self-check's program, which goes into the library as data.
  add_executable(norma-gpu-check check/main.cpp)
  target_link_libraries(norma-gpu-check PRIVATE norma_cuda_check)
  target_link_options(norma-gpu-check PRIVATE -s LINKER:--as-needed)
  set_target_properties(norma-gpu-check PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
  set(program "${PROJECT_BINARY_DIR}/norma-gpu-check")
  target_sources(norma_cuda_trust PRIVATE nvidia/program.cpp)
  set_source_files_properties(nvidia/program.cpp PROPERTIES OBJECT_DEPENDS "${program}"
    COMPILE_DEFINITIONS NORMA_CHECK_PROGRAM="${program}")
  add_dependencies(norma_cuda_trust norma-gpu-check)
else()
  add_library(norma_cuda_runtime STATIC nvidia/absent.cpp)
endif()
target_include_directories(norma_cuda_runtime PRIVATE "${PROJECT_BINARY_DIR}/layers/cuda")
target_link_libraries(norma_cuda_runtime PRIVATE norma_gpu)
