// Package cudaapp plays a CUDA application in tests: it allocates, launches work and looks
// at GPU memory by driver calls of its own, so that a test need not take Weft's word for
// what a GPU holds. It runs on package cudaemu's stand-in and on a real GPU alike.
package cudaapp
