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
  target_include_directories(norma_kernels_${isa} PRIVATE "${PROJECT_BINARY_DIR}/layers/cpu")
  target_link_libraries(norma_kernels_${isa} PRIVATE norma_plan)
  target_compile_definitions(norma_kernels_${isa} PRIVATE NORMA_ISA=${isa} NORMA_ISA_NAME="${isa}"
    NORMA_SIMD_HEADER="backends/cpu/simd/${header}" NORMA_VECTOR_BYTES=${vector_bytes})
  # In every kind of build: kernels count on inlining, and view the same memory as several types.
  # On Zen 3, a loop that starts at an unlucky address runs a quarter slower.
  target_compile_options(norma_kernels_${isa} PRIVATE -O2 -fno-strict-aliasing -falign-loops=64 ${ARGN})
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT NORMA_LINT)
    target_compile_options(norma_kernels_${isa} PRIVATE -fvect-cost-model=dynamic)
  endif()
endfunction()

norma_kernels(portable portable.h 16)
target_link_libraries(norma_cpu PRIVATE norma_kernels_portable)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  norma_kernels(avx2 avx2.h 32 -march=x86-64-v3)
  norma_kernels(avx_vnni avx_vnni.h 32 -march=x86-64-v3 -mavxvnni)
  norma_kernels(avx512 avx512.h 64 -march=x86-64-v4 -mavx512vnni -mamx-tile -mamx-int8)
  target_link_libraries(norma_cpu PRIVATE norma_kernels_avx2 norma_kernels_avx_vnni norma_kernels_avx512)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  norma_kernels(neon neon.h 16 -march=armv8.2-a+dotprod)
  set_source_files_properties(kernels/i8mm.cpp PROPERTIES COMPILE_OPTIONS -march=armv8.2-a+dotprod+i8mm)
  target_link_libraries(norma_cpu PRIVATE norma_kernels_neon)
endif()
