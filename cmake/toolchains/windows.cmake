# Debian's MinGW, with what scripts/windows-libraries has fetched.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc-posix)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix)
set(CMAKE_RC_COMPILER x86_64-w64-mingw32-windres)

cmake_path(SET libraries NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../../build/windows-libraries")
include("${CMAKE_CURRENT_LIST_DIR}/sysroot.cmake")
set(ENV{PKG_CONFIG_LIBDIR} "${libraries}/lib/pkgconfig")
foreach(kind EXE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-L\"${libraries}/lib\"")
endforeach()
