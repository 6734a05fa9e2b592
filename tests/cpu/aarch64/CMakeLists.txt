# The back ends and tests/cpu alone, for scripts/test-aarch64. They need only fmt and GoogleTest, and both can be
# compiled from what the host's packages hold.
cmake_minimum_required(VERSION 3.25)
project(norma_aarch64 LANGUAGES C CXX)
cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE "${CMAKE_CURRENT_SOURCE_DIR}/../../..")

set(CMAKE_CXX_STANDARD 20)
add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)
add_library(fmt::fmt INTERFACE IMPORTED GLOBAL)
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
file(TOUCH "${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/fmt-config.cmake")

include("${PROJECT_SOURCE_DIR}/cmake/Layers.cmake")
add_compile_options(-O1 -ffp-contract=off -fno-math-errno -Wall -Wextra -Werror -Wno-missing-field-initializers -Wno-psabi)
foreach(layer base gguf quant plan backends/reference backends/cpu)
  add_subdirectory("${PROJECT_SOURCE_DIR}/src/${layer}" "src/${layer}")
endforeach()

file(GLOB sources CONFIGURE_DEPENDS ../*.cpp)
add_executable(test_cpu ${sources} ../../support/allocations.cpp)
# Inlined, its operator delete looks mismatched to g++.
set_source_files_properties(../../support/allocations.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(test_cpu PRIVATE ../..)
target_compile_definitions(test_cpu PRIVATE NORMA_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(test_cpu PRIVATE norma_cpu norma_reference GTest::gmock_main -static)
set_target_properties(test_cpu norma_base norma_gguf norma_plan norma_cpu PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
