find_package(CLI11 REQUIRED GLOBAL)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libedit REQUIRED IMPORTED_TARGET GLOBAL libedit)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main.cpp$")
norma_layer(cli SOURCES ${sources}
  PRIVATE norma_api norma_server norma_engine norma_cpu norma_models norma_chat norma_convert norma_inspection norma_measure norma_hub PkgConfig::libedit CLI11::CLI11 norma_json)
target_compile_definitions(norma_cli PRIVATE NORMA_VERSION="${PROJECT_VERSION}")
target_compile_options(norma_cli PRIVATE -Og) # Nothing here is hot, and its libraries are slow to optimise.

add_executable(norma main.cpp)
target_link_libraries(norma PRIVATE norma_cli)
set_target_properties(norma PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
