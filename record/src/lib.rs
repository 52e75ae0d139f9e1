//! Records the thread states, memory and stacks of a running Linux process.
