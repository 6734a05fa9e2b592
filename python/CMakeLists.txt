find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(norma_python NOMINSIZE NB_SUPPRESS_WARNINGS core.cpp)
target_link_libraries(norma_python PRIVATE norma_api)
target_compile_definitions(norma_python PRIVATE NORMA_VERSION="${PROJECT_VERSION}")
set_target_properties(norma_python PROPERTIES OUTPUT_NAME _core)

# A call's time goes on the model, so both are built to compile quickly. nanobind is not ours to lint.
target_compile_options(norma_python PRIVATE -Og)
target_compile_options(nanobind-static PRIVATE -Og -w)
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# `cmake --install build --component python --prefix FOLDER` makes FOLDER/norma, as a wheel holds it.
install(TARGETS norma_python DESTINATION norma COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS norma DESTINATION norma/bin COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY norma DESTINATION . COMPONENT python EXCLUDE_FROM_ALL PATTERN __pycache__ EXCLUDE)
