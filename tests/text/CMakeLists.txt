norma_test(text norma_text)
