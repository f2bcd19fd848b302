// Package commit turns the finished attempts of many lanes into one transaction at a time.
//
// Its invariants:
//
//  1. If an attempt saw what another did, it is in the same transaction as that one or in a later one.
//  2. Transactions are stored whole and in order, and none is stored after one has failed.
//  3. Nothing is settled, so acknowledged, replied or sent, before its transaction is stored.
//
// So a crash keeps a consistent prefix of the attempts, and a duplicate is never acknowledged before the mark
// that it relied on. For the first, each lane has a Buffer of its own, so that lanes share no lock. A lane
// opens its buffer before it lets anything it did be seen, and the committer empties all buffers that have
// been opened while it holds all their locks.
//
// While the lanes are behind, the Group may let a transaction grow. It then takes the results and the outputs early,
// and all else stays in the buffers, where a later change of a value replaces the earlier.
package commit

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/pluglane/pluglane/connector"
	"github.com/pluglane/pluglane/internal/invariant"
	"github.com/pluglane/pluglane/internal/signal"
	"github.com/pluglane/pluglane/kv"
)

// A Group gathers the attempts A of one commit. Only the committer's goroutine calls it.
type Group[A any] interface {
	// Growth returns how long the transaction may wait for more attempts, or 0.
	Growth() time.Duration
	// TakeResults moves the results and the outputs of a buffer's attempts into the group.
	TakeResults(attempts *A)
	// Gather may give those to the backend. It reports false if the transaction cannot wait after all.
	Gather(transaction *connector.Transaction) (bool, error)
	// Take empties a buffer's attempts into the group.
	Take(attempts *A, transaction *connector.Transaction)
	// Record completes the transaction. It is called again if the backend refuses some of the outputs.
	Record(transaction *connector.Transaction) error
	// Settle ends the group, once its transaction is stored or has failed.
	Settle(failure error) error
	// Maintain does periodic work between two commits, and returns when it is next due.
	Maintain() (time.Duration, error)
}

// A Committer is the one goroutine that commits a partition's attempts.
type Committer[A any] struct {
	backend connector.Backend
	group   Group[A]
	failed  func(error)

	mu     invariant.Mutex[invariant.Leaf]
	opened []*Buffer[A] // since the last commit began
	hooks  []hook

	kicked    chan struct{}
	timer     *time.Timer
	stored    atomic.Uint64
	busySince atomic.Pointer[time.Time]
	closed    chan struct{}

	// The rest is the goroutine's own.
	transaction connector.Transaction
	locked      []*Buffer[A]
	gathered    <-chan time.Time // when the transaction has grown for long enough; nil until it does
	failure     error
	closing     bool
}

// A hook is a change that joins the next transaction.
type hook struct {
	run  func(writes *kv.Writes) error
	done chan error
}

// Linger is the longest that a finished attempt waits for its commit to begin while its lane stays busy,
// unless the transaction grows.
const Linger = time.Millisecond

// ErrClosed is the error of a hook that came after the last commit.
var ErrClosed = errors.New("the host stopped first")

// New returns a committer, for Run to be called. failed is told of the first error, after which nothing is stored.
func New[A any](backend connector.Backend, group Group[A], failed func(error)) *Committer[A] {
	c := &Committer[A]{backend: backend, group: group, failed: failed, kicked: make(chan struct{}, 1), closed: make(chan struct{})}
	c.transaction.Writes = new(kv.Writes)
	c.timer = time.AfterFunc(Linger, c.Kick)
	return c
}

// Kick has a commit begin as soon as it can.
func (c *Committer[A]) Kick() { signal.Nudge(c.kicked) }

// Stored counts the commits that have ended. The one under way has the next number.
func (c *Committer[A]) Stored() uint64 { return c.stored.Load() }

// BusySince returns when the backend was given the transaction that it is still storing, or nil.
func (c *Committer[A]) BusySince() *time.Time { return c.busySince.Load() }

// Do runs a hook on the committer's goroutine, as part of a transaction that holds every attempt that has
// finished by now, and waits until that is settled. An error from the hook fails the committer.
func (c *Committer[A]) Do(run func(writes *kv.Writes) error) error {
	done := make(chan error, 1)
	c.mu.Lock()
	c.hooks = append(c.hooks, hook{run, done})
	c.mu.Unlock()
	c.Kick()
	select {
	case err := <-done:
		return err
	case <-c.closed:
		return ErrClosed
	}
}

// Flush waits until every attempt that has finished is settled.
func (c *Committer[A]) Flush() error { return c.Do(func(*kv.Writes) error { return nil }) }

// Close makes the last commit.
func (c *Committer[A]) Close() {
	_ = c.Do(func(*kv.Writes) error { // failed has been told of any error
		c.closing = true
		return nil
	})
	<-c.closed
}

// Closed is closed after the last commit.
func (c *Committer[A]) Closed() <-chan struct{} { return c.closed }

// Run commits until Close.
func (c *Committer[A]) Run() {
	defer close(c.closed)
	defer c.timer.Stop()
	maintenance := time.NewTimer(0)
	defer maintenance.Stop()
	for !c.closing {
		select {
		case <-c.kicked:
			if !c.gather() {
				c.commit()
			}
		case <-c.gathered:
			c.commit()
		case <-maintenance.C:
			c.commit()
			if c.failure == nil {
				wait, err := c.group.Maintain()
				c.check(err)
				maintenance.Reset(wait)
			}
		}
	}
}

// gather reports whether the transaction can wait for more attempts.
func (c *Committer[A]) gather() bool {
	growth := c.group.Growth()
	if growth == 0 || c.failure != nil {
		return false
	}
	c.mu.Lock()
	opened, awaited := c.opened, len(c.hooks) > 0 // until the next commit, that list is only appended to
	c.mu.Unlock()
	if awaited {
		return false
	}
	for _, b := range opened {
		b.mu.Lock()
		c.group.TakeResults(&b.attempts)
		b.mu.Unlock()
	}
	canWait, err := c.group.Gather(&c.transaction)
	if !errors.Is(err, connector.ErrRefused) {
		c.check(err)
	}
	if canWait && c.gathered == nil {
		c.gathered = time.After(growth)
	}
	return canWait
}

func (c *Committer[A]) commit() {
	hooks := c.collect()
	for _, h := range hooks {
		c.check(h.run(c.transaction.Writes))
	}
	if c.failure == nil {
		c.check(c.store())
	}
	c.stored.Add(1)
	failure := c.failure
	c.check(c.group.Settle(failure))
	for _, h := range hooks {
		h.done <- failure
	}
	t := &c.transaction
	t.Writes.Reset()
	t.Outputs, t.Finished, t.Gathered, c.gathered = t.Outputs[:0], t.Finished[:0], false, nil
}

func (c *Committer[A]) check(err error) {
	if err != nil && c.failure == nil {
		c.failure = err
		c.failed(err)
	}
}

// collect empties the buffers that have been opened, and takes the hooks.
func (c *Committer[A]) collect() (hooks []hook) {
	c.mu.Lock()
	hooks, c.hooks = c.hooks, nil
	// While this waits for one buffer, a lane may open another and show its work to the first one's lane.
	for len(c.opened) > 0 {
		before := len(c.locked)
		c.locked, c.opened = append(c.locked, c.opened...), c.opened[:0]
		c.mu.Unlock()
		for _, b := range c.locked[before:] {
			b.mu.Lock()
		}
		c.mu.Lock()
	}
	c.mu.Unlock()
	for _, b := range c.locked {
		invariant.Check(b.listed, "a buffer is listed once for each commit")
		c.group.Take(&b.attempts, &c.transaction)
		b.listed = false
		b.mu.Unlock()
	}
	c.locked = c.locked[:0]
	return hooks
}

func (c *Committer[A]) store() error {
	for t := &c.transaction; ; {
		if err := c.group.Record(t); err != nil || t.Writes.Len() == 0 && len(t.Outputs) == 0 && !t.Gathered {
			return err
		}
		invariant.Check(c.failure == nil, "nothing is stored after a failure")
		c.busySince.Store(new(time.Now()))
		err := c.backend.Commit(t)
		c.busySince.Store(nil)
		if !errors.Is(err, connector.ErrRefused) {
			return err
		}
	}
}
