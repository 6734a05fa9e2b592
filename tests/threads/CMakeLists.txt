# The engine, the CPU back end's steps and their tests once more, under ThreadSanitizer. The layers that start no
# threads are linked as they are, which spares compiling them again. scripts/sanitize builds and runs this.
if(NORMA_LINT)
  return()
endif()

foreach(layer engine cpu)
  get_target_property(sources norma_${layer} SOURCES)
  add_library(threads_${layer} OBJECT EXCLUDE_FROM_ALL ${sources})
  target_include_directories(threads_${layer} PRIVATE $<TARGET_PROPERTY:norma_${layer},INCLUDE_DIRECTORIES>)
  target_compile_definitions(threads_${layer} PRIVATE $<TARGET_PROPERTY:norma_${layer},COMPILE_DEFINITIONS>)
endforeach()
set(isa "${PROJECT_SOURCE_DIR}/src/backends/cpu/isa.cpp")
get_source_file_property(definitions "${isa}" TARGET_DIRECTORY norma_cpu COMPILE_DEFINITIONS)
set_source_files_properties("${isa}" PROPERTIES COMPILE_DEFINITIONS "${definitions}")

add_executable(test_threads EXCLUDE_FROM_ALL
  ../cpu/thread_pool_test.cpp ../engine/engine_test.cpp ../engine/scheduler_test.cpp ../engine/text_queue_test.cpp
  ../engine/pipeline_test.cpp "${PROJECT_SOURCE_DIR}/src/plan/pipeline.cpp" ../support/allocations.cpp)
target_include_directories(test_threads PRIVATE ..)
target_compile_definitions(test_threads PRIVATE NORMA_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(test_threads PRIVATE
  threads_engine threads_cpu norma_engine norma_cpu norma_models GTest::gmock_main)
# Its own copy of the pipeline takes the place of that in the plan's library.
target_link_options(test_threads PRIVATE -fsanitize=thread LINKER:--allow-multiple-definition)

foreach(target threads_engine threads_cpu test_threads)
  target_compile_options(${target} PRIVATE -O0 -fsanitize=thread)
endforeach()
