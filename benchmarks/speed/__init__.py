"""Time, memory and traffic on the CPU: beside TensorFlow, and as a job grows."""
