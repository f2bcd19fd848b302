package commit

import "github.com/pluglane/pluglane/internal/invariant"

// A Buffer holds the attempts that one lane has finished since the last commit began.
type Buffer[A any] struct {
	committer *Committer[A]
	mu        invariant.Mutex[invariant.Buffer]
	listed    bool // among the committer's opened ones
	attempts  A
}

// NewBuffer returns an empty buffer.
func (c *Committer[A]) NewBuffer() *Buffer[A] { return &Buffer[A]{committer: c} }

// Open locks the buffer, so that all that is added before Close is in one transaction.
func (b *Buffer[A]) Open() *A {
	b.mu.Lock()
	if !b.listed {
		c := b.committer
		c.mu.Lock()
		b.listed, c.opened = true, append(c.opened, b)
		if len(c.opened) == 1 {
			c.timer.Reset(Linger)
		}
		c.mu.Unlock()
	}
	return &b.attempts
}

// Close unlocks the buffer.
func (b *Buffer[A]) Close() { b.mu.Unlock() }
