add_executable(benchmark_cuda main.cpp)
target_include_directories(benchmark_cuda PRIVATE ..)
target_link_libraries(benchmark_cuda PRIVATE norma_cuda)
target_compile_options(benchmark_cuda PRIVATE -O1) # It only launches kernels.
