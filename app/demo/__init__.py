"""`demo`: a generated shop, and its way through the product."""
