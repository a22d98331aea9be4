//go:build !arm64

package sys

const pthreadMutexWords = 5
