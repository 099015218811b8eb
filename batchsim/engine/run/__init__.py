"""Running a kernel: threads, outputs and failures."""
