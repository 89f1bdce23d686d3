"""The dynamic GLUE 1.3 attributes of a computing element, as a BDII plugin prints them."""
