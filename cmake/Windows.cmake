# What every target needs on Windows, with MinGW.

enable_language(RC)
set(NORMA_WINDOWS_RESOURCES "${PROJECT_SOURCE_DIR}/src/base/os/windows/norma.rc")

add_compile_definitions(_WIN32_WINNT=0x0A00 WIN32_LEAN_AND_MEAN NOGDI) # Windows 10.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wno-attributes;-Wa,-mbig-obj>") # Symbols have no visibility there.
# The compiler's own libraries go inside. Every thread's stack is as large as on Linux.
add_link_options(-static LINKER:--stack,0x800000)
