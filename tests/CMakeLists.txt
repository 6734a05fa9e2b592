find_package(GTest REQUIRED)

# norma_test(<name> <libraries>...) makes the program test_<name> from the current folder's sources.
function(norma_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(test_${name} ${sources})
  target_include_directories(test_${name} PRIVATE "${PROJECT_SOURCE_DIR}/tests")
  target_compile_definitions(test_${name} PRIVATE NORMA_TESTS_DIR="${PROJECT_SOURCE_DIR}/tests")
  target_compile_options(test_${name} PRIVATE -O0)  # Compiling the tests takes longer than running them.
  target_link_libraries(test_${name} PRIVATE ${ARGN} GTest::gmock_main)
  file(GENERATE OUTPUT "${PROJECT_BINARY_DIR}/tests/test_${name}.objects" CONTENT "$<TARGET_OBJECTS:test_${name}>")
  add_test(NAME ${name} COMMAND test_${name} --gtest_brief=1)
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory("${folder}")
endforeach()
