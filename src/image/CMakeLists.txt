file(GLOB sources CONFIGURE_DEPENDS *.cpp)
norma_layer(image SOURCES ${sources} USES norma_base)
set_source_files_properties(resize.cpp PROPERTIES COMPILE_OPTIONS -O3) # Written for the vectorizer.

# A format whose library is missing is refused by name when a file of it comes.
function(norma_image_format format header)
  string(TOUPPER ${format} name)
  find_path(NORMA_${name}_HEADERS ${header})
  if(NOT NORMA_${name}_HEADERS)
    message(STATUS "norma will not read ${name} images, as ${header} is missing")
    return()
  endif()
  list(TRANSFORM ARGN PREPEND -l OUTPUT_VARIABLE libraries)
  target_sources(norma_image PRIVATE formats/${format}.cpp)
  target_compile_definitions(norma_image PRIVATE NORMA_READS_${name})
  target_include_directories(norma_image SYSTEM PRIVATE "${NORMA_${name}_HEADERS}")
  target_link_libraries(norma_image PRIVATE ${libraries})
  set_property(GLOBAL APPEND PROPERTY NORMA_IMAGE_LIBRARIES ${libraries})
endfunction()

norma_image_format(jpeg jpeglib.h jpeg)
norma_image_format(png png.h png)
norma_image_format(webp webp/demux.h webpdemux webp)
norma_image_format(gif gif_lib.h gif)
