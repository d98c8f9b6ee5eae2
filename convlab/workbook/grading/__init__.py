"""Mark a folder of students' notebooks. It runs their code, and is no sandbox.

`submissions` finds out whose each notebook is and which chapter, `in_kernel` is what runs before
and after a student's cells, and `marking` runs them all as a sweep does and writes the marks.
"""
