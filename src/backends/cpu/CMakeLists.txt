set(NORMA_KERNELS all CACHE STRING "The instruction sets to compile: all, native (this processor's best), or a list")
find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
norma_layer(backends/cpu SOURCES ${sources} USES norma_plan Threads::Threads)

# norma_kernels(<namespace> <header in simd/> <bytes in a vector> <compiler flags>...)
#
# Makes norma_kernels_<namespace> by compiling kernels/ for one instruction set.
function(norma_kernels isa header vector_bytes)
  file(GLOB kernel_sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/kernels/*.cpp")
  if(NOT header STREQUAL avx512.h)
    list(FILTER kernel_sources EXCLUDE REGEX "/(amx|paired_[a-z]+).cpp$")
  endif()
  if(NOT header STREQUAL neon.h)
    list(FILTER kernel_sources EXCLUDE REGEX "/i8mm.cpp$")
  endif()
  if(NORMA_LINT AND NOT isa STREQUAL avx2) # The others differ only in their header, which table.cpp includes.
    list(FILTER kernel_sources INCLUDE REGEX "/(table|amx|paired_[a-z]+).cpp$")
  endif()
  add_library(norma_kernels_${isa} STATIC ${kernel_sources})
  set_target_properties(norma_kernels_${isa} PROPERTIES UNITY_BUILD "${NORMA_LINT}")
  if(NORMA_BUNDLES) # Most of these files take less time than their headers.
    set_target_properties(norma_kernels_${isa} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    set_source_files_properties(kernels/matmul.cpp kernels/amx.cpp kernels/paired_products.cpp kernels/paired_words.cpp
      PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  endif()
  target_include_directories(norma_kernels_${isa} PRIVATE "${PROJECT_BINARY_DIR}/layers/cpu")
  target_link_libraries(norma_kernels_${isa} PRIVATE norma_plan)
  target_compile_definitions(norma_kernels_${isa} PRIVATE NORMA_ISA=${isa} NORMA_ISA_NAME="${isa}"
    NORMA_SIMD_HEADER="backends/cpu/simd/${header}" NORMA_VECTOR_BYTES=${vector_bytes})
  # In every kind of build: kernels count on inlining, and view the same memory as several types.
  # On Zen 3, a loop that starts at an unlucky address runs a quarter slower.
  target_compile_options(norma_kernels_${isa} PRIVATE -O2 -fno-strict-aliasing -falign-loops=64 ${ARGN})
  if(WIN32) # Only in a function that cannot be unwound does g++ align the stack for vectors.
    target_compile_options(norma_kernels_${isa} PRIVATE -fno-exceptions -fno-asynchronous-unwind-tables)
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT NORMA_LINT)
    target_compile_options(norma_kernels_${isa} PRIVATE -fvect-cost-model=dynamic)
  endif()
endfunction()

# The best instruction set of the processor that runs the compiler, going by the macros that it then defines.
function(norma_find_native_kernels result)
  execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -march=native -dM -E -x c++ /dev/null
    OUTPUT_VARIABLE macros ERROR_QUIET)
  if(macros MATCHES __AVX512VNNI__ AND macros MATCHES __AVX512BW__)
    set(${result} avx512 PARENT_SCOPE)
  elseif(macros MATCHES __AVXVNNI__)
    set(${result} avx_vnni PARENT_SCOPE)
  elseif(macros MATCHES __AVX2__ AND macros MATCHES __FMA__ AND macros MATCHES __F16C__)
    set(${result} avx2 PARENT_SCOPE)
  elseif(macros MATCHES __ARM_FEATURE_DOTPROD)
    set(${result} neon PARENT_SCOPE)
  else()
    set(${result} all PARENT_SCOPE)
  endif()
endfunction()

set(portable portable.h 16)
set(avx2 avx2.h 32 -march=x86-64-v3)
set(avx_vnni avx_vnni.h 32 -march=x86-64-v3 -mavxvnni)
set(avx512 avx512.h 64 -march=x86-64-v4 -mavx512vnni -mamx-tile -mamx-int8)
set(neon neon.h 16 -march=armv8.2-a+dotprod)
set_source_files_properties(kernels/i8mm.cpp PROPERTIES COMPILE_OPTIONS -march=armv8.2-a+dotprod+i8mm)

set(known portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  list(PREPEND known avx512 avx_vnni avx2)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  list(PREPEND known neon)
endif()
set(wanted ${NORMA_KERNELS})
if(wanted STREQUAL native)
  norma_find_native_kernels(wanted)
endif()
if(wanted STREQUAL all)
  set(wanted ${known})
endif()

foreach(isa IN LISTS wanted)
  if(NOT isa IN_LIST known)
    message(FATAL_ERROR "NORMA_KERNELS has '${isa}', but must be all, native, or some of: ${known}")
  endif()
  norma_kernels(${isa} ${${isa}})
  target_link_libraries(norma_cpu PRIVATE norma_kernels_${isa})
endforeach()
list(JOIN wanted " " built)
set_source_files_properties(isa.cpp PROPERTIES COMPILE_DEFINITIONS NORMA_KERNELS="${built}")
