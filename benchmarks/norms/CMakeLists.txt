add_executable(benchmark_norms main.cpp)
target_link_libraries(benchmark_norms PRIVATE norma_api)
