# MinGW's headers and libraries, with LLVM's tools and no optimisation. GNU's take several times as long.
include("${CMAKE_CURRENT_LIST_DIR}/windows.cmake")

# Left to itself, Clang may choose the MinGW that has no std::thread.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-libgcc-file-name OUTPUT_VARIABLE libgcc COMMAND_ERROR_IS_FATAL ANY)
cmake_path(GET libgcc PARENT_PATH mingw)
set(CMAKE_CXX_COMPILER clang++-19)
set(CMAKE_CXX_COMPILER_TARGET x86_64-w64-mingw32)
set(CMAKE_AR llvm-ar-19)
set(CMAKE_RANLIB llvm-ranlib-19)
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES "${mingw}/include/c++" "${mingw}/include/c++/x86_64-w64-mingw32")
set(CMAKE_CXX_FLAGS_INIT "-nostdinc++ -femulated-tls") # As in MinGW's libstdc++.
foreach(kind EXE SHARED)
  string(APPEND CMAKE_${kind}_LINKER_FLAGS_INIT " -L${mingw} -fuse-ld=lld -pthread")
endforeach()

# Last, so that it prevails over the layers' own options.
set(CMAKE_CXX_COMPILE_OBJECT "<CMAKE_CXX_COMPILER> <DEFINES> <INCLUDES> <FLAGS> -O0 -o <OBJECT> -c <SOURCE>")
