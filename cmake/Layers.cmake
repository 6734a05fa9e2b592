# norma_layer(<folder under src> [USES <targets in its headers>...] [PRIVATE <other targets>...]
#             [SOURCES <files, if not all under the folder>...])
#
# Makes the library norma_<last part of folder> from the sources under the current folder. A layer's
# headers are reached through a link that only its dependants see, so including against the grain of the
# layers does not compile.
function(norma_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;PRIVATE;SOURCES")
  cmake_path(GET folder FILENAME name)
  set(link "${PROJECT_BINARY_DIR}/layers/${name}/${folder}")
  cmake_path(GET link PARENT_PATH link_parent)
  file(MAKE_DIRECTORY "${link_parent}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${link}" SYMBOLIC)

  if(NOT arg_SOURCES)
    file(GLOB_RECURSE arg_SOURCES CONFIGURE_DEPENDS *.cpp)
  endif()
  add_library(norma_${name} STATIC ${arg_SOURCES})
  target_include_directories(norma_${name} PUBLIC "${PROJECT_BINARY_DIR}/layers/${name}")
  target_link_libraries(norma_${name} PUBLIC ${arg_USES} PRIVATE ${arg_PRIVATE})
endfunction()
