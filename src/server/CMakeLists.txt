find_package(Boost 1.81 REQUIRED CONFIG GLOBAL)
find_package(Threads REQUIRED)

# It knows a model only through the public library.
norma_layer(server USES norma_api norma_hub PRIVATE Boost::headers OpenSSL::Crypto Threads::Threads)
target_compile_definitions(norma_server PRIVATE NORMA_VERSION="${PROJECT_VERSION}")

# The time goes on the model, so this is built to compile quickly: as one unit, but for the file that holds
# a large library and the one that holds the page.
target_compile_options(norma_server PRIVATE -Og)
set_target_properties(norma_server PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(http.cpp page.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

find_file(NORMA_KATEX katex.min.js PATHS /usr/share/javascript/katex NO_CMAKE_FIND_ROOT_PATH
  DOC "For the chat page's mathematics")
if(NOT NORMA_KATEX)
  message(STATUS "KaTeX was not found, so the chat page will show mathematics as its TeX")
endif()

file(GLOB page_files CONFIGURE_DEPENDS page/*)
set(page_entries "")
foreach(path IN LISTS page_files NORMA_KATEX)
  if(path)
    file(READ ${path} digits HEX)
    string(REGEX REPLACE ".." "\\\\x\\0" text "${digits}")
    cmake_path(GET path FILENAME name)
    string(APPEND page_entries "{\"/${name}\", \"${text}\"sv},\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  endif()
endforeach()
file(CONFIGURE OUTPUT page_files.inc CONTENT "@page_entries@" @ONLY)
target_include_directories(norma_server PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
