# The CUDA back end with its self-check, tests and benchmark, for scripts/gpu-check. All that they need is in source
# form under DEPENDENCIES, where Debian's packages are unpacked, so any Linux with nvcc will do.
cmake_minimum_required(VERSION 3.25)
project(norma_gpu_check LANGUAGES C CXX)
cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE "${CMAKE_CURRENT_SOURCE_DIR}/../../..")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_UNITY_BUILD ON)
set(NORMA_CUDA ON)
add_subdirectory("${DEPENDENCIES}/usr/src/googletest" googletest EXCLUDE_FROM_ALL)
include_directories(SYSTEM "${DEPENDENCIES}/usr/include")
foreach(package fmt nlohmann_json)
  add_library(${package}::${package} INTERFACE IMPORTED GLOBAL)
  file(TOUCH "${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/${package}-config.cmake")
endforeach()
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)

include("${PROJECT_SOURCE_DIR}/cmake/Cuda.cmake")
include("${PROJECT_SOURCE_DIR}/cmake/Layers.cmake")
add_compile_options(-O2 -ffp-contract=off -fno-math-errno)
foreach(layer base gguf quant image json plan blocks models backends/reference backends/gpu backends/cuda)
  add_subdirectory("${PROJECT_SOURCE_DIR}/src/${layer}" "src/${layer}")
endforeach()
# Of the text layer, only the file that needs no library.
add_library(norma_text STATIC "${PROJECT_SOURCE_DIR}/src/text/utf8.cpp")
target_include_directories(norma_text PUBLIC "${PROJECT_SOURCE_DIR}/src")
target_compile_options(norma_cuda_runtime PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-lineinfo>)
add_subdirectory("${PROJECT_SOURCE_DIR}/benchmarks/cuda" benchmark)

file(GLOB sources CONFIGURE_DEPENDS ../*.cpp ../emulator/*.cpp)
list(FILTER sources EXCLUDE REGEX "/(check|process)_test.cpp$") # They use only the emulator.
add_executable(test_cuda ${sources})
target_include_directories(test_cuda PRIVATE ../..)
target_compile_definitions(test_cuda PRIVATE NORMA_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")
target_compile_options(test_cuda PRIVATE -O1 -fno-strict-aliasing)
target_link_libraries(test_cuda PRIVATE norma_cuda norma_models norma_reference GTest::gmock_main)
