"""Running a kernel: threads, outputs and failures. Other packages may use `direct`."""
