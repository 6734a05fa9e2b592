option(NORMA_VULKAN "Build for GPUs that Vulkan drives, if its headers and glslc are there" ON)
find_program(NORMA_GLSLC glslc NO_CMAKE_FIND_ROOT_PATH DOC "The compiler of shaders")
find_path(NORMA_VULKAN_HEADERS vulkan/vulkan_core.h PATHS /usr/include CMAKE_FIND_ROOT_PATH_BOTH DOC "Any system's will do")

if(NOT (NORMA_VULKAN AND NORMA_GLSLC AND NORMA_VULKAN_HEADERS))
  if(NORMA_VULKAN)
    message(WARNING "This build will have no Vulkan, which needs glslc and Vulkan's headers")
  endif()
  norma_layer(backends/vulkan SOURCES absent.cpp USES norma_gpu)
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/absent.cpp$")
norma_layer(backends/vulkan SOURCES ${sources} USES norma_gpu PRIVATE norma_spirv)

# Only Vulkan's own folders are shown, as the rest may be for another system. Nothing is linked.
file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/include")
foreach(folder vulkan vk_video)
  file(CREATE_LINK "${NORMA_VULKAN_HEADERS}/${folder}" "${CMAKE_CURRENT_BINARY_DIR}/include/${folder}" SYMBOLIC)
endforeach()
target_include_directories(norma_vulkan SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}/include")

file(GLOB shader_sources CONFIGURE_DEPENDS shaders/*)
set(glslc "${NORMA_GLSLC}" --target-env=vulkan1.2 -Werror)

# norma_shader(<its Shader> <file in shaders/> <options>...)
macro(norma_shader name file)
  add_custom_command(OUTPUT ${name}.inc DEPENDS ${shader_sources} VERBATIM
    COMMAND ${glslc} -mfmt=c ${ARGN} -o ${name}.inc "${CMAKE_CURRENT_SOURCE_DIR}/shaders/${file}.comp")
  list(APPEND compiled ${name}.inc)
  string(APPEND arrays "\nconstexpr uint32_t of_${name}[] =\n#include \"${name}.inc\"\n;\n")
  string(APPEND cases "\n    case Shader::${name}:\n      return of_${name};")
endmacro()

norma_shader(Rows rows)
norma_shader(Narrow narrow)
norma_shader(NarrowWithDots narrow -DINTEGER_DOTS)
norma_shader(Wide wide)
norma_shader(WideWithDots wide -DINTEGER_DOTS)
norma_shader(Grouping grouping)
norma_shader(Attention attention)
norma_shader(Merging merging)
norma_shader(Convolution convolution)
norma_shader(Recurrence recurrence)

# Debian 12's glslc is too old for these.
set(probe "${CMAKE_CURRENT_BINARY_DIR}/probe.comp")
file(WRITE "${probe}" "#version 450\n#ifndef GL_KHR_cooperative_matrix\n#error\n#endif\n")
execute_process(COMMAND ${glslc} -E "${probe}" RESULT_VARIABLE lacks_matrices OUTPUT_QUIET ERROR_QUIET)
if(NOT lacks_matrices)
  norma_shader(WideWithMatrices wide -DMATRICES)
endif()

configure_file(spirv.cpp.in spirv.cpp @ONLY)
add_library(norma_spirv STATIC "${CMAKE_CURRENT_BINARY_DIR}/spirv.cpp" ${compiled})
set_target_properties(norma_spirv PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF) # It is not linted.
# Linking to a layer would make the shaders, and so all that is above them, wait until it is built.
target_include_directories(norma_spirv PRIVATE $<TARGET_PROPERTY:norma_vulkan,INCLUDE_DIRECTORIES>)
