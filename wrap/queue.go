package wrap

import "sync"

// maxReusedBufferBytes is the capacity above which a byteQueue discards an emptied buffer.
const maxReusedBufferBytes = 512 << 10

// byteQueue passes bytes to a slow consumer without blocking the producer. If maxBytes would be
// exceeded, it drops the queued bytes.
type byteQueue struct {
	maxBytes int
	wake     chan struct{}
	done     chan struct{}

	mu           sync.Mutex
	queued       []byte
	droppedBytes int
}

// newByteQueue calls consume from a new goroutine with the queued bytes p and the number of bytes
// dropped just before them. consume must not retain p.
func newByteQueue(maxBytes int, consume func(p []byte, droppedBytes int)) *byteQueue {
	q := &byteQueue{maxBytes: maxBytes, wake: make(chan struct{}, 1), done: make(chan struct{})}
	go func() {
		defer close(q.done)
		var reusable []byte
		for range q.wake {
			p, droppedBytes := q.swapBuffer(reusable)
			if len(p) > 0 {
				consume(p, droppedBytes)
			}
			if reusable = p[:0]; cap(reusable) > maxReusedBufferBytes {
				reusable = nil
			}
		}
	}()
	return q
}

func (q *byteQueue) enqueue(p []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.maxBytes == 0 {
		return
	}
	if len(q.queued)+len(p) > q.maxBytes {
		q.droppedBytes += len(q.queued)
		q.queued = q.queued[:0]
	}
	q.queued = append(q.queued, p...)
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// swapBuffer returns the queued bytes and replaces the buffer with empty.
func (q *byteQueue) swapBuffer(empty []byte) (p []byte, droppedBytes int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	p, droppedBytes = q.queued, q.droppedBytes
	q.queued, q.droppedBytes = empty, 0
	return p, droppedBytes
}

// close makes enqueue a no-op and waits until the queued bytes are consumed.
func (q *byteQueue) close() {
	q.mu.Lock()
	if q.maxBytes > 0 {
		q.maxBytes = 0
		close(q.wake)
	}
	q.mu.Unlock()
	<-q.done
}
