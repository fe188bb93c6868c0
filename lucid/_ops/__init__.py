"""The operations, one file per family. Each validates, then hands a kernel to the dispatcher."""
