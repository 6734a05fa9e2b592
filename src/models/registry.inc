// One line for each architecture, in order of name: the Architecture that its file defines.
NORMA_ARCHITECTURE(llama)
NORMA_ARCHITECTURE(olmo)
