find_package(fmt REQUIRED GLOBAL)
find_package(Threads REQUIRED GLOBAL)

# The headers in os/ are the only door to the operating system. These folders implement them.
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  set(system os/posix os/linux)
elseif(APPLE)
  set(system os/posix os/darwin os/plain)
elseif(WIN32)
  set(system os/windows os/plain)
else()
  message(FATAL_ERROR "norma has no port to ${CMAKE_SYSTEM_NAME}; see src/base/os")
endif()
list(TRANSFORM system APPEND /*.cpp)
file(GLOB portable_sources CONFIGURE_DEPENDS *.cpp os/*.cpp)
file(GLOB system_sources CONFIGURE_DEPENDS ${system})

norma_layer(base SOURCES ${portable_sources} USES fmt::fmt PRIVATE norma_system)
target_include_directories(norma_base PUBLIC "${PROJECT_SOURCE_DIR}/include")

# The system's headers have macros that no other file should see, so they get a unit of their own.
add_library(norma_system STATIC ${system_sources})
target_link_libraries(norma_system PRIVATE norma_base Threads::Threads ${CMAKE_DL_LIBS})
if(WIN32)
  target_link_libraries(norma_system PRIVATE crypt32 mswsock secur32 synchronization ws2_32)
endif()
