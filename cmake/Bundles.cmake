# Half of the compiler's time goes on headers and templates that every layer uses again. So a build that is only to be
# run compiles layers that use the same ones, and are optimised alike, as one unit.

# norma_bundle(<name> <layers>...)
#
# Moves the layers' sources into the library norma_<name>_bundle, which has the options of the first. A source with
# options of its own stays where it is.
function(norma_bundle name)
  set(bundle norma_${name}_bundle)
  list(TRANSFORM ARGN PREPEND norma_ OUTPUT_VARIABLE layers)
  add_library(${bundle} STATIC)
  set_target_properties(${bundle} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 LINK_INTERFACE_MULTIPLICITY 3)
  target_compile_options(${bundle} PRIVATE $<TARGET_PROPERTY:norma_${ARGV1},COMPILE_OPTIONS>)

  foreach(layer IN LISTS layers)
    get_target_property(folder ${layer} SOURCE_DIR)
    get_target_property(sources ${layer} SOURCES)
    set(kept "${nothing}")
    foreach(source IN LISTS sources)
      cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY "${folder}")
      set(own "")
      foreach(property COMPILE_OPTIONS COMPILE_DEFINITIONS SKIP_UNITY_BUILD_INCLUSION)
        get_property(value SOURCE "${source}" TARGET_DIRECTORY ${layer} PROPERTY ${property})
        string(APPEND own "${value}")
      endforeach()
      if(own)
        list(APPEND kept "${source}")
      else()
        target_sources(${bundle} PRIVATE "${source}")
      endif()
    endforeach()
    set_property(TARGET ${layer} PROPERTY SOURCES ${kept})

    foreach(property COMPILE_DEFINITIONS INCLUDE_DIRECTORIES)
      get_property(value TARGET ${layer} PROPERTY ${property})
      set_property(TARGET ${bundle} APPEND PROPERTY ${property} ${value})
    endforeach()
    get_property(links TARGET ${layer} PROPERTY LINK_LIBRARIES)
    list(FILTER links EXCLUDE REGEX "^::@") # CMake's notes of which folder named a library.
    target_link_libraries(${bundle} PRIVATE ${layer} ${links})
    target_link_libraries(${layer} PRIVATE ${bundle})
  endforeach()
endfunction()

set(nothing "${PROJECT_BINARY_DIR}/nothing.cpp") # CMake wants a source in every library.
file(CONFIGURE OUTPUT "${nothing}" CONTENT "")

# Ninja starts them in this order, so the slowest are first. No bundle has layers both of the library and of the command.
# Layers that say "using namespace plan" come before those whose names that would make ambiguous.
norma_bundle(text text base gguf image grammar jinja chat)
norma_bundle(engine reference cpu gpu cuda cuda_check cuda_trust plan engine)
norma_bundle(command cli server hub cluster)
norma_bundle(models models blocks api)
norma_bundle(tools convert measure inspection)
