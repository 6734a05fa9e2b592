# The shared and the static library: the API with the layers beneath it, exporting only what include/norma marks.

include(GNUInstallDirs)

# Adds `target` and every layer that it links to the list `layers`.
function(norma_collect_layers target)
  if(target MATCHES "^norma_" AND NOT target IN_LIST layers)
    list(APPEND layers ${target})
    get_target_property(links ${target} LINK_LIBRARIES)
    foreach(link IN LISTS links)
      norma_collect_layers(${link})
    endforeach()
    set(layers ${layers} PARENT_SCOPE)
  endif()
endfunction()

set(layers "")
norma_collect_layers(norma_api)

if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  include(cmake/SealedLibraries.cmake)
else() # No linker here can make a static library's other symbols local.
  list(TRANSFORM layers REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
  add_library(norma_static STATIC ${objects})
  add_library(norma_shared SHARED ${objects})
endif()

# A DLL has a C++ library of its own, so it exports only the C interface, which suits any compiler.
if(WIN32)
  set(c_header "${PROJECT_SOURCE_DIR}/include/norma/c.h")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${c_header}")
  file(STRINGS "${c_header}" functions REGEX "^[a-z].* norma_[a-z0-9_]+[(]")
  string(REGEX MATCHALL " norma_[a-z0-9_]+[(]" functions "${functions}")
  string(REGEX REPLACE "[(];?" "\n" functions "${functions}")
  file(CONFIGURE OUTPUT norma.def CONTENT "LIBRARY norma.dll\nEXPORTS\n${functions}")
  target_sources(norma_shared PRIVATE "${PROJECT_BINARY_DIR}/norma.def")
  set_target_properties(norma_shared PROPERTIES PREFIX "" IMPORT_PREFIX "" IMPORT_SUFFIX .lib ARCHIVE_OUTPUT_NAME norma-dll)
endif()

get_property(image_libraries GLOBAL PROPERTY NORMA_IMAGE_LIBRARIES)
if(NOT DEFINED NORMA_FMT_LIBRARY)
  set(NORMA_FMT_LIBRARY -lfmt)
endif()
set(NORMA_STATIC_NEEDS ${image_libraries} ${NORMA_FMT_LIBRARY} -lpcre2-8 -lutf8proc -lstdc++ -lm -pthread)
if(APPLE)
  list(TRANSFORM NORMA_STATIC_NEEDS REPLACE "^-lstdc" -lc)
elseif(WIN32)
  list(APPEND NORMA_STATIC_NEEDS -lsynchronization)
endif()
if(NORMA_CUDA)
  list(APPEND NORMA_STATIC_NEEDS "-L${CUDAToolkit_LIBRARY_DIR}" -lcudart_static -ldl -lrt)
endif()
target_link_libraries(norma_static INTERFACE ${NORMA_STATIC_NEEDS})
target_link_libraries(norma_shared PRIVATE norma_api) # For the libraries that the layers link.

foreach(library norma_shared norma_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME norma LINKER_LANGUAGE CXX)
  target_include_directories(${library} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_compile_features(${library} INTERFACE cxx_std_20)
endforeach()

# Until version 1, a minor version may change the C++ ABI.
set_target_properties(norma_shared PROPERTIES EXPORT_NAME norma VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
set_target_properties(norma_static PROPERTIES EXPORT_NAME static)
add_library(norma::norma ALIAS norma_shared)
add_library(norma::static ALIAS norma_static)

# Whatever builds the command leaves a tree that can be installed. They cost only a link.
add_dependencies(norma norma_shared norma_static)
