"""All that touches the process: compiling, threads, memory, caches and files."""
