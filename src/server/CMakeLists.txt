find_package(Boost 1.81 REQUIRED CONFIG)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

norma_layer(server USES norma_engine norma_chat PRIVATE Boost::headers nlohmann_json::nlohmann_json Threads::Threads)
target_compile_definitions(norma_server PRIVATE NORMA_VERSION="${PROJECT_VERSION}")

# The time goes on the model, so this is built to compile quickly: as one unit, but for the two files that
# hold a large library each.
target_compile_options(norma_server PRIVATE -Og)
set_target_properties(norma_server PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(http.cpp json.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(json.cpp PROPERTIES COMPILE_OPTIONS -O1)

file(GLOB page_files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/page" page/*)
set(page_entries "")
foreach(name IN LISTS page_files)
  file(READ page/${name} text)
  string(APPEND page_entries "{\"/${name}\", R\"page(${text})page\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${name})
endforeach()
file(CONFIGURE OUTPUT page_files.inc CONTENT "@page_entries@" @ONLY)
target_include_directories(norma_server PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
