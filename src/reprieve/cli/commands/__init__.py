"""The commands. Each takes the `Invocation` first; its other parameters and its docstring make its help."""
