# Adapts every target to a build with -fsanitize=${NORMA_SANITIZE}, where compiling takes longer than running.
#
# Only one instruction set's kernels are compiled, and the others borrow its table.

# A test program takes its own objects from the ordinary build in NORMA_TESTS_FROM. The layers' objects come
# before those, so that the linker keeps the checked copy of each inline function.
function(norma_borrow_tests target)
  get_target_property(links ${target} LINK_LIBRARIES)
  list(TRANSFORM links REPLACE "^norma_shared$" norma_api)
  set(layers "")
  foreach(link IN LISTS links)
    norma_collect_layers(${link})
  endforeach()
  list(FILTER layers EXCLUDE REGEX "^norma_(kernels_|cuda_runtime)") # These may be replaced at the link.
  list(TRANSFORM layers REPLACE ".+" "$<TARGET_OBJECTS:\\0>")

  set(list_file "${NORMA_TESTS_FROM}/tests/${target}.objects")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${list_file}")
  file(READ "${list_file}" objects)
  set_source_files_properties(${objects} TARGET_DIRECTORY ${target} PROPERTIES GENERATED ON) # Or not built yet.
  set_target_properties(${target} PROPERTIES SOURCES "${layers};${objects}" LINK_LIBRARIES "${links}" LINKER_LANGUAGE CXX)
endfunction()

function(norma_instrument folder)
  set(compiled_isa portable)
  if(TARGET norma_kernels_avx2)
    set(compiled_isa avx2)
  endif()

  get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(NOT type MATCHES "STATIC|OBJECT|SHARED|EXECUTABLE" OR target STREQUAL cuda_emulator) # It runs on fibers.
      continue()
    endif()
    target_compile_options(${target} PRIVATE -fsanitize=${NORMA_SANITIZE} -fno-sanitize-recover=all -w)
    set_property(TARGET ${target} APPEND PROPERTY LINK_OPTIONS -fsanitize=${NORMA_SANITIZE})
    if(NORMA_TESTS_FROM AND EXISTS "${NORMA_TESTS_FROM}/tests/${target}.objects")
      norma_borrow_tests(${target})
    endif()
    if(NOT target MATCHES "${NORMA_OPTIMISED_TARGETS}")
      target_compile_options(${target} PRIVATE -O0)
    endif()
    if(target MATCHES "^norma_kernels_" AND NOT target STREQUAL norma_kernels_${compiled_isa})
      set_target_properties(${target} PROPERTIES SOURCES "${PROJECT_SOURCE_DIR}/tests/support/borrowed_kernels.cpp")
      target_compile_definitions(${target} PRIVATE NORMA_LENDER=${compiled_isa})
      set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES norma_kernels_${compiled_isa})
    endif()
  endforeach()

  get_directory_property(folders DIRECTORY "${folder}" SUBDIRECTORIES)
  foreach(inner IN LISTS folders)
    norma_instrument("${inner}")
  endforeach()
endfunction()

norma_instrument("${PROJECT_SOURCE_DIR}")
