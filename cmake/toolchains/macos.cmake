# zig's toolchain, with the stand-ins for libraries that scripts/check-macos has made.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)

cmake_path(SET libraries NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../../build/macos-libraries")
include("${CMAKE_CURRENT_LIST_DIR}/sysroot.cmake")
set(ENV{PKG_CONFIG_LIBDIR} "${libraries}/lib/pkgconfig")
set(CMAKE_CXX_COMPILER "${libraries}/bin/c++")
set(CMAKE_AR "${libraries}/bin/ar")
set(CMAKE_RANLIB "${libraries}/bin/ranlib")
set(CMAKE_INSTALL_NAME_TOOL true)
foreach(kind EXE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-L\"${libraries}/lib\" -Wl,-undefined,dynamic_lookup")
endforeach()
