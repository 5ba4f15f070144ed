"""The inner loops that are compiled to machine code.

`code` is a small compiler on LLVM, `frame` lets XLA call what it makes, and `calls` registers and checks each routine.
Every other module holds routines, each beside a twin in pure JAX that serves other devices and stands in on failure.
The longest routine, `sweeps`, has its twin in `semiseparable`.
"""
