# For a build that cannot link the host's C++ libraries, as it is for another system, processor or standard library.
# Name it in CMAKE_PROJECT_norma_INCLUDE. It takes from Debian's packages those that can be used as source.

set(host_headers "${PROJECT_BINARY_DIR}/host-headers") # Without the host's C library, which lies beside them.
file(MAKE_DIRECTORY "${host_headers}")
foreach(folder boost CLI fmt nlohmann vk_video vulkan)
  if(EXISTS /usr/include/${folder})
    file(CREATE_LINK /usr/include/${folder} "${host_headers}/${folder}" SYMBOLIC)
  endif()
endforeach()

# Makes find_package(<package>) succeed, with a target that has those headers.
function(norma_provide package target)
  add_library(${target} INTERFACE IMPORTED GLOBAL)
  target_include_directories(${target} INTERFACE "${host_headers}")
  file(TOUCH "${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/${package}-config.cmake")
  file(WRITE "${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/${package}-config-version.cmake" "set(PACKAGE_VERSION_COMPATIBLE ON)")
endfunction()

norma_provide(boost Boost::headers)
norma_provide(cli11 CLI11::CLI11)
norma_provide(fmt fmt::fmt)
norma_provide(nlohmann_json nlohmann_json::nlohmann_json)
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
set(NORMA_FMT_LIBRARY "")

if(NORMA_TESTS)
  set(CMAKE_CXX_STANDARD 20)
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)
  file(TOUCH "${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/gtest-config.cmake")
endif()
