// Package cuda implements package gpu on NVIDIA's driver, libcuda.so.1, which it loads when
// it is first asked for. It works in each GPU's primary context, the one that the CUDA
// runtime uses, and leaves every thread's current context as it found it.
package cuda

// LibraryVariable names the driver's file, in place of the libcuda.so.1 that the dynamic loader finds.
const LibraryVariable = "WEFT_LIBCUDA"
