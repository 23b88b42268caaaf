"""Devices, processes, batches of rows, the cache, safe writes, progress and errors."""
