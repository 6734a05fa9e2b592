cmake_minimum_required(VERSION 3.25)
project(norma VERSION 0.1.0 LANGUAGES CXX)

option(NORMA_TESTS "Build the tests and micro-benchmarks" OFF)
option(NORMA_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${NORMA_WERROR})
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# Repeatable results need the source's order of float operations, so the compiler may not fuse any.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow -Wno-missing-field-initializers)

include(cmake/Layers.cmake)

add_subdirectory(src/base)
add_subdirectory(src/gguf)
add_subdirectory(src/quant)
add_subdirectory(src/text)
add_subdirectory(src/grammar)
add_subdirectory(src/jinja)
add_subdirectory(src/chat)
add_subdirectory(src/plan)
add_subdirectory(src/blocks)
add_subdirectory(src/models)
add_subdirectory(src/backends/reference)
add_subdirectory(src/convert)
add_subdirectory(src/hub)

if(NORMA_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(benchmarks/text)
endif()
