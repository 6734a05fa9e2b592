# libnorma.so and libnorma.a: the API with the layers beneath it, exporting only what include/norma marks.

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
list(TRANSFORM layers REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)

# GNU's, though beside Clang CMake prefers LLVM's, whose linker cannot dissolve groups of sections.
foreach(tool ld.bfd nm objcopy)
  execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-prog-name=${tool} OUTPUT_VARIABLE gnu_${tool}
    OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endforeach()

# One object, in which every other symbol is local, and so cannot clash with a host's. That includes the
# standard library's templates, which hidden visibility leaves exported.
set(whole "${PROJECT_BINARY_DIR}/norma.o")
set(exported "norma_*" "_ZN5norma*" "_ZNK5norma*" "_ZT?N5norma*")
list(TRANSFORM exported PREPEND --keep-global-symbol=)
add_custom_command(OUTPUT "${whole}" DEPENDS ${layers} VERBATIM
  COMMAND "${gnu_ld.bfd}" --relocatable --force-group-allocation -o "${whole}"
          --whole-archive $<TARGET_FILE:norma_api> --no-whole-archive --start-group ${archives} --end-group
  # GCC's "unique" symbols can be made local only once they are weak. The list may not be empty.
  COMMAND "${gnu_nm}" "${whole}" | awk "$2 == \"u\" { print $3 } END { print \"#\" }" > "${whole}.unique"
  COMMAND "${gnu_objcopy}" "--weaken-symbols=${whole}.unique" "${whole}"
  COMMAND "${gnu_objcopy}" --localize-hidden --wildcard ${exported} "${whole}")

add_library(norma_static STATIC "${whole}")
add_library(norma_shared SHARED "${whole}")
add_dependencies(norma_shared norma_static) # So that only one of them makes the object.

get_property(image_libraries GLOBAL PROPERTY NORMA_IMAGE_LIBRARIES)
set(NORMA_STATIC_NEEDS ${image_libraries} -lfmt -lpcre2-8 -lutf8proc -lstdc++ -lm -pthread)
if(NORMA_CUDA)
  list(APPEND NORMA_STATIC_NEEDS "-L${CUDAToolkit_LIBRARY_DIR}" -lcudart_static -ldl -lrt)
endif()
target_link_libraries(norma_static INTERFACE ${NORMA_STATIC_NEEDS})
target_link_options(norma_shared PRIVATE LINKER:-z,nodelete) # Its handler of SIGBUS outlives a dlclose.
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
add_dependencies(norma norma_shared)
