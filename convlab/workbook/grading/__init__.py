"""Mark what a class handed in. It runs their code, and is no sandbox. Start at `marking`.

`download` lists the files, inside archives too. `notebooks` tells each notebook's chapter.
`platforms` reads owners from a learning platform's names, and `plain_names` from any others.
`submissions` puts those together, `marking` runs them as a sweep does, between the two cells of
`in_kernel`, and `marks` makes the table.
"""
