find_package(fmt REQUIRED GLOBAL)
norma_layer(base USES fmt::fmt)
