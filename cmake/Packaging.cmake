# What `cmake --install` and `cpack` deliver: the command, the libraries, the headers, and the files that find them.

include(CMakePackageConfigHelpers)

install(TARGETS norma)
install(TARGETS norma_shared norma_static EXPORT norma)
install(DIRECTORY include/norma TYPE INCLUDE)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(FILES README.md CHANGELOG.md NOTICE TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN __pycache__ EXCLUDE)

if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  install(FILES cmake/norma.service DESTINATION lib/systemd/system)
endif()

set(config_folder "${CMAKE_INSTALL_LIBDIR}/cmake/norma")
install(EXPORT norma NAMESPACE norma:: FILE norma-config.cmake DESTINATION "${config_folder}")
write_basic_package_version_file(norma-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/norma-config-version.cmake" DESTINATION "${config_folder}")

# Its paths are relative to itself, as the prefix may be chosen when installing.
file(RELATIVE_PATH headers_from_libraries "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
list(JOIN NORMA_STATIC_NEEDS " " static_needs)
configure_file(cmake/norma.pc.in norma.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/norma.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The norma maintainers")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "The norma command, and its libraries and headers for C and C++.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON) # With which CPack also runs ldconfig on installing.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, libvulkan1")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS # For the static library.
    "libfmt-dev, libgif-dev, libjpeg-dev, libpcre2-dev, libpng-dev, libutf8proc-dev, libwebp-dev")
include(CPack)
