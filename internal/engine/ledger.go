package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/plugs"
)

// A ledger gathers finished attempts for the route's committer.
//
// The invariant: if an attempt saw what another did, then it is in the same group as that one or a later
// one, and groups are stored whole and in order. So a crash keeps a consistent prefix of the attempts, and
// a duplicate is never settled before the mark that it relied on.
//
// The mechanism: each lane has a slot of its own, so that lanes share no lock. It lists its slot, and holds
// the slot's lock, before it lets anything it did be seen. A cut holds the locks of all listed slots at once.
type ledger struct {
	route  *route
	intake *slot // for all that does not come from a lane

	mu     sync.Mutex
	listed []*slot
	chores []func(*group)

	kicked chan struct{}
	timer  *time.Timer
	stored atomic.Uint64 // the number of the last group that the store has
	closed chan struct{}
}

// linger is the longest that a finished attempt waits for the committer while its lane stays busy. A lane
// that has nothing more to do calls the committer at once.
const linger = time.Millisecond

// An ending is the outcome of a job.
type ending struct {
	job     *job
	outcome plugs.Outcome
	result  *connector.Result // nil if there is no more to say
}

func failure(j *job, cause connector.Cause, stage string, attempts int, err error) ending {
	return ending{j, plugs.Failed, &connector.Result{
		Outcome: plugs.Failed, Failure: &connector.Failure{Err: err, Stage: stage, Attempts: attempts, Cause: cause},
	}}
}

var skipped = &connector.Result{Outcome: plugs.Duplicate, Skipped: true}

// skip ends a job that there was no need to run. It is not counted.
func skip(j *job) ending { return ending{j, plugs.Duplicate, skipped} }

func newLedger(r *route) *ledger {
	l := &ledger{route: r, kicked: make(chan struct{}, 1), closed: make(chan struct{})}
	l.intake = l.newSlot()
	l.timer = time.AfterFunc(linger, l.kick)
	return l
}

func (l *ledger) newSlot() *slot { return &slot{ledger: l} }

func (l *ledger) kick() { nudge(l.kicked) }

// end records the outcomes of jobs that reached no lane.
func (l *ledger) end(endings ...ending) {
	if len(endings) > 0 {
		l.intake.open()
		l.intake.endings = append(l.intake.endings, endings...)
		l.intake.mu.Unlock()
		l.kick()
	}
}

// do has the committer run a chore as part of its next group, which holds every attempt that has finished
// by now, and waits until that is stored and settled.
func (l *ledger) do(chore func(*group)) error {
	done := make(chan error, 1)
	l.mu.Lock()
	l.chores = append(l.chores, func(g *group) {
		g.waiting = append(g.waiting, done)
		chore(g)
	})
	l.mu.Unlock()
	l.kick()
	select {
	case err := <-done:
		return err
	case <-l.closed:
		return errStopped
	}
}

// flush waits until every attempt that has finished is stored and settled.
func (l *ledger) flush() error { return l.do(func(*group) {}) }

// cut moves everything from the slots into the group.
func (l *ledger) cut(g *group) (chores []func(*group)) {
	l.mu.Lock()
	chores, l.chores = l.chores, nil
	for len(l.listed) > 0 {
		locked := len(g.slots)
		g.slots, l.listed = append(g.slots, l.listed...), l.listed[:0]
		l.mu.Unlock()
		for _, s := range g.slots[locked:] {
			s.mu.Lock()
		}
		l.mu.Lock()
	}
	l.mu.Unlock()
	for _, s := range g.slots {
		g.take(s)
		s.listed = false
		s.mu.Unlock()
	}
	g.slots = g.slots[:0]
	return chores
}
