"""PTX as text: its syntax, a parser, and the shape of a function's control flow."""
