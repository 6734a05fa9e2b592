find_package(benchmark REQUIRED)
add_executable(benchmark_text main.cpp)
target_link_libraries(benchmark_text PRIVATE norma_grammar benchmark::benchmark)
