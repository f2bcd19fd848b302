package exchange

import (
	"runtime"
	"sync"
	"time"
)

// A dispatcher hands single jobs to the lanes in batches of whatever has gathered. Waking a lane for each
// job would cost the caller several times what the job does.
type dispatcher[A, R any] struct {
	mu       sync.Mutex
	wake     sync.Cond
	gathered []*ticket[A, R]
	closed   bool
	ended    chan struct{}
}

func startDispatcher[A, R any](lanes *Lanes[*ticket[A, R]]) *dispatcher[A, R] {
	d := &dispatcher[A, R]{ended: make(chan struct{})}
	d.wake.L = &d.mu
	go d.run(lanes)
	return d
}

func (d *dispatcher[A, R]) add(t *ticket[A, R]) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return ErrClosed
	}
	if d.gathered = append(d.gathered, t); len(d.gathered) == 1 {
		d.wake.Signal()
	}
	return nil
}

// close returns once the lanes have every job that was added.
func (d *dispatcher[A, R]) close() {
	d.mu.Lock()
	d.closed = true
	d.wake.Signal()
	d.mu.Unlock()
	<-d.ended
}

func (d *dispatcher[A, R]) run(lanes *Lanes[*ticket[A, R]]) {
	defer close(d.ended)
	var tickets []*ticket[A, R]
	var items []Item[*ticket[A, R]]
	for {
		d.mu.Lock()
		for len(d.gathered) == 0 && !d.closed {
			d.wake.Wait()
		}
		tickets, d.gathered = d.gathered, tickets[:0]
		d.mu.Unlock()
		if len(tickets) == 0 {
			return
		}
		for _, t := range tickets {
			key := append(t.keyBuffer[:0], t.key...)
			items = append(items, Item[*ticket[A, R]]{Key: key, Hash: Hash(key), Work: t})
		}
		lanes.Submit(time.Time{}, items...)
		clear(tickets)
		clear(items)
		items = items[:0]
		runtime.Gosched() // the lanes go first, and more gathers meanwhile
	}
}
