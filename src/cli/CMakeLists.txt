find_package(CLI11 REQUIRED GLOBAL)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libedit QUIET IMPORTED_TARGET GLOBAL libedit)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(main|line_editor|plain_line_editor).cpp$")
norma_layer(cli SOURCES ${sources}
  PRIVATE norma_api norma_server norma_engine norma_cluster norma_cpu norma_models norma_chat norma_convert norma_inspection norma_measure norma_hub CLI11::CLI11 norma_json)
if(libedit_FOUND)
  target_sources(norma_cli PRIVATE io/line_editor.cpp)
  target_link_libraries(norma_cli PRIVATE PkgConfig::libedit)
else()
  message(STATUS "libedit was not found, so the terminal itself will edit messages")
  target_sources(norma_cli PRIVATE io/plain_line_editor.cpp)
endif()
target_compile_definitions(norma_cli PRIVATE NORMA_VERSION="${PROJECT_VERSION}")
target_compile_options(norma_cli PRIVATE -Og) # Nothing here is hot, and its libraries are slow to optimise.

add_executable(norma main.cpp)
target_link_libraries(norma PRIVATE norma_cli norma_base)
if(WIN32)
  target_sources(norma PRIVATE "${NORMA_WINDOWS_RESOURCES}")
endif()
set_target_properties(norma PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
