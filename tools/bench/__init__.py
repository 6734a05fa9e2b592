"""Times norma against other engines, on random weights in the shapes of published models."""
