"""Input on a task: records from files, batches of elements, and the streams behind datasets."""
