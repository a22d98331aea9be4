package sys

const pthreadMutexWords = 6
