package engine

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pluglane/pluglane/exchange"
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

// A slot is what one lane has finished since the last cut.
type slot struct {
	ledger *ledger
	mu     sync.Mutex
	listed bool
	pile
	cells []*cell
}

// A pile is the results of some attempts.
type pile struct {
	endings   []ending
	notes     []note
	parcels   []*parcel
	uncharged exchange.Load // the output that is not yet on the route's budget
}

type note struct {
	journal plugs.Journal
	entries []byte
}

func newLedger(r *route) *ledger {
	l := &ledger{route: r, kicked: make(chan struct{}, 1), closed: make(chan struct{})}
	l.intake = l.newSlot()
	l.timer = time.AfterFunc(linger, l.kick)
	return l
}

func (l *ledger) newSlot() *slot { return &slot{ledger: l} }

func (l *ledger) kick() {
	nudge(l.kicked)
}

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

func (s *slot) open() {
	if s.mu.Lock(); s.listed {
		return
	}
	l := s.ledger
	l.mu.Lock()
	s.listed, l.listed = true, append(l.listed, s)
	if len(l.listed) == 1 {
		l.timer.Reset(linger)
	}
	l.mu.Unlock()
}

func (s *slot) close(end ending) {
	const manyEndings, manyBytes = 512, 128 << 10
	s.endings = append(s.endings, end)
	full := len(s.endings) == manyEndings
	if s.uncharged.Bytes >= manyBytes {
		s.charge(s.ledger.route)
		full = true
	}
	if s.mu.Unlock(); full {
		s.ledger.kick()
		// Where lanes hold every core, the committer, the sinks and the source would otherwise run only once
		// the lanes are empty, and the cores would then wait for them.
		runtime.Gosched()
	}
}

func (p *pile) charge(r *route) {
	if p.uncharged.Count > 0 {
		r.undelivered.Add(p.uncharged)
		p.uncharged = exchange.Load{}
	}
}

func (p *pile) output(to *destination, key []byte, message *plugs.Message) {
	at := len(p.parcels) - 1
	for at >= 0 && p.parcels[at].to != to {
		at--
	}
	if at < 0 || p.parcels[at].full() {
		at, p.parcels = len(p.parcels), append(p.parcels, newParcel(to))
	}
	p.uncharged.Count++
	p.uncharged.Bytes += p.parcels[at].add(key, message)
}

func (p *pile) note(journal plugs.Journal, entries []byte) {
	for i := range p.notes {
		if n := &p.notes[i]; n.journal == journal {
			n.entries = append(n.entries, entries...)
			return
		}
	}
	p.notes = append(p.notes, note{journal, append([]byte(nil), entries...)})
}

func (p *pile) reset() {
	clear(p.endings)
	clear(p.parcels)
	p.endings, p.parcels = p.endings[:0], p.parcels[:0]
	for i := range p.notes {
		p.notes[i].entries = p.notes[i].entries[:0]
	}
}
