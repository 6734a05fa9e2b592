find_package(PkgConfig REQUIRED)
pkg_check_modules(unicode REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8>=10.40 libutf8proc)
norma_layer(text USES norma_base norma_gguf PRIVATE PkgConfig::unicode)
