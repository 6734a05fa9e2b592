# Libraries are looked for only in `libraries`, where a script has put those of the target.
set(CMAKE_FIND_ROOT_PATH "${libraries}")
foreach(kind INCLUDE LIBRARY PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_PROJECT_norma_INCLUDE "${CMAKE_CURRENT_LIST_DIR}/../HostHeaders.cmake")
