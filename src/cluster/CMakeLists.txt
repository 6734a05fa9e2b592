find_package(Boost 1.81 REQUIRED CONFIG)
if(LINUX)
  find_package(MPI COMPONENTS CXX QUIET)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
norma_layer(cluster SOURCES ${sources} mpi/network.cpp USES norma_engine Boost::headers)
target_compile_definitions(norma_cluster PRIVATE NORMA_VERSION="${PROJECT_VERSION}" NORMA_HAS_MPI=$<BOOL:${MPI_CXX_FOUND}>)
target_compile_options(norma_cluster PRIVATE -Og) # It only copies rows, which the C library does.

# Only this module links to MPI, and only --mpi loads it.
if(MPI_CXX_FOUND)
  add_library(norma-mpi MODULE mpi/module.cpp)
  target_include_directories(norma-mpi PRIVATE "${PROJECT_BINARY_DIR}/layers/cluster")
  target_compile_definitions(norma-mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_libraries(norma-mpi PRIVATE MPI::MPI_CXX)
  target_link_options(norma-mpi PRIVATE LINKER:--as-needed)
  set_target_properties(norma-mpi PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
  add_dependencies(norma_cluster norma-mpi)
  # Packages leave it out, so that they do not depend on MPI.
  install(TARGETS norma-mpi LIBRARY DESTINATION lib/norma COMPONENT mpi EXCLUDE_FROM_ALL)
endif()
