"""Journal and checkpoints. It keeps bytes, plain data and arrays, and knows the meaning of none."""
