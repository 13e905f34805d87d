"""The entities and series that exist, and the arrays that hold them."""
