# One program holds every target. Without libFuzzer, it replays the files that it is given.
add_executable(fuzzer targets.cpp file_targets.cpp text_targets.cpp request_targets.cpp small_targets.cpp)
target_include_directories(fuzzer PRIVATE ..)
target_compile_definitions(fuzzer PRIVATE NORMA_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")
target_compile_options(fuzzer PRIVATE -O0)
target_link_libraries(fuzzer PRIVATE norma_cli norma_cluster norma_server norma_engine norma_convert norma_models norma_quant norma_jinja)

if(NORMA_SANITIZE MATCHES fuzzer OR NORMA_LINT)
  target_sources(fuzzer PRIVATE libfuzzer.cpp)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
if(NOT NORMA_SANITIZE MATCHES fuzzer)
  target_sources(fuzzer PRIVATE replay.cpp)
endif()
