"""PTX as text: its syntax, a parser, each instruction's form, and the shape of a function's control flow."""
