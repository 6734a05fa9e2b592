# Makes norma_static and norma_shared from `layers`, with the GNU tools of Linux.

list(TRANSFORM layers REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)

# GNU's, though beside Clang CMake prefers LLVM's, whose linker cannot dissolve groups of sections.
foreach(tool ld.bfd nm objcopy)
  execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-prog-name=${tool} OUTPUT_VARIABLE gnu_${tool}
    OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endforeach()

# One object, in which every other symbol is local, and so cannot clash with a host's. That includes the
# standard library's templates, which hidden visibility leaves exported.
set(whole "${PROJECT_BINARY_DIR}/norma.o")
set(exported "norma_*" "_ZN5norma*" "_ZNK5norma*" "_ZT?N5norma*")
list(TRANSFORM exported PREPEND --keep-global-symbol=)
add_custom_command(OUTPUT "${whole}" DEPENDS ${layers} VERBATIM
  COMMAND "${gnu_ld.bfd}" --relocatable --force-group-allocation -o "${whole}"
          --whole-archive $<TARGET_FILE:norma_api> --no-whole-archive --start-group ${archives} --end-group
  # GCC's "unique" symbols can be made local only once they are weak. The list may not be empty.
  COMMAND "${gnu_nm}" "${whole}" | awk "$2 == \"u\" { print $3 } END { print \"#\" }" > "${whole}.unique"
  COMMAND "${gnu_objcopy}" "--weaken-symbols=${whole}.unique" "${whole}"
  COMMAND "${gnu_objcopy}" --localize-hidden --wildcard ${exported} "${whole}")

add_library(norma_static STATIC "${whole}")
add_library(norma_shared SHARED "${whole}")
add_dependencies(norma_shared norma_static) # So that only one of them makes the object.
target_link_options(norma_shared PRIVATE LINKER:-z,nodelete) # Its handler of SIGBUS outlives a dlclose.
