package engine_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/plugs"
)

// The plugs of TestRandomRuns, and its checks.

// deeds are what an item can ask of a route.
var deeds = []string{
	"side", "side", "side", "retry", "retry", "reject", "drop", "timer", "split", "split",
	"prepare retry", "prepare retry", "prepare reject",
}

func preparerOf(s shape) plugs.Func {
	return func(a plugs.Attempt, m *plugs.Message) (plugs.Verdict, error) {
		it := itemIn(m.Body())
		switch deed := it.Does[s.name]; {
		case deed == "prepare retry" && s.retriesInPrepare && a.Number() < 3:
			return plugs.Retry, errOnPurpose
		case deed == "prepare reject" && s.splits:
			return plugs.Reject, errOnPurpose
		case deed == "split" && s.splits:
			for i, half := range halves {
				part, message := it, *m
				part.ID, part.K, part.Path = it.ID+half, it.K+i, it.Path+half
				message.SetJSON(part.json())
				if err := a.Emit(&message); err != nil {
					return plugs.Reject, err
				}
			}
			return plugs.Drop, nil
		}
		return plugs.Pass, nil
	}
}

var halves = []string{"/0", "/1"}

func (w *world) handlerOf(s shape) plugs.Func {
	return func(a plugs.Attempt, m *plugs.Message) (plugs.Verdict, error) {
		value, _, err := a.State([]byte("count"))
		before, _ := strconv.Atoi(string(value))
		if err = errors.Join(err, a.SetState([]byte("count"), fmt.Append(nil, before+1))); err != nil {
			return plugs.Reject, err
		}
		key := s.name + " " + string(a.Key())
		w.onCommit(a, func() {
			if w.counts[key] != before {
				w.faultLocked("state: key %s found %d after %d commits", key, before, w.counts[key])
			}
			w.counts[key] = before + 1
		})
		if name := string(a.FiredTimer()); name != "" {
			w.onCommit(a, func() { w.timers[timer{s.name, name}]-- })
			return plugs.Drop, nil
		}

		it := itemIn(m.Body())
		arrived, deed, way := it, it.Does[s.name], ".to"
		w.onCommit(a, func() { w.arrive("route "+s.name, arrived) })
		switch {
		case deed == "retry" && a.Number() < 3, deed == "split" && it.K%2 == 0 && a.Number() < 2:
			return plugs.Retry, errOnPurpose
		case deed == "reject":
			return plugs.Reject, errOnPurpose
		case deed == "drop":
			w.onCommit(a, func() { w.ends[it.ID]++ })
			return plugs.Drop, nil
		case deed == "timer":
			name := it.ID + " " + it.Path
			w.onCommit(a, func() { w.timers[timer{s.name, name}]++ })
			err = a.SetTimer([]byte(name), a.Now().Add(time.Duration(it.N%4)*400*time.Millisecond))
		case deed == "side" && s.outlets[1].on:
			m.SetField(plugs.KindDestination, []byte("side"))
			way = ".side"
		}
		it.Path += " " + s.name + way
		m.SetJSON(it.json())
		return plugs.PassOrReject(err)
	}
}

// An audit is what plugs and sinks have seen.
type audit struct {
	inputs     []input
	lostOutput bool // a filter run has said so

	mu             sync.Mutex
	events, faults []string
	mayRepeat      bool
	mayLag         []string        // outlets whose output may be out of order
	counts         map[string]int  // of commits, by route and key
	timers         map[timer]int   // how often set, less how often fired
	ends           map[string]int  // by id
	seen           map[string]bool // an id and its path, with and without the receiver
	latest         map[string]int  // by receiver, path and key
}

type input struct {
	id       string
	route    *shape
	position uint64
}

type timer struct{ route, name string }

func (a *audit) init() {
	a.counts, a.timers, a.ends = map[string]int{}, map[timer]int{}, map[string]int{}
	a.seen, a.latest = map[string]bool{}, map[string]int{}
}

// A commitHook is called if its attempt succeeds.
type commitHook struct {
	*audit
	call func()
}

func (h commitHook) Commit(plugs.Commit) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.call()
}

func (commitHook) Abort(plugs.Verdict, error) {}

func (a *audit) onCommit(attempt plugs.Attempt, call func()) { attempt.Join(commitHook{a, call}) }

// allowRepeats says that a route has stopped. A durable one may then send again what a sink had taken.
func (w *world) allowRepeats() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.mayRepeat = w.durable
}

func (a *audit) delivered(sink string, it item) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ends[it.ID]++
	a.arrive(sink, it)
}

// arrive checks that a route handles an item once, and that first copies come in order.
func (a *audit) arrive(receiver string, it item) {
	a.noteLocked("  %s has %s, key %d, by %s", receiver, it.ID, it.K, it.Path)
	sent, line := it.ID+" by "+it.Path, fmt.Sprintf("%s, key %d by %s", receiver, it.K, it.Path)
	if a.seen[receiver+sent] && strings.HasPrefix(receiver, "route") {
		a.faultLocked("twice: %s has handled %s", receiver, sent)
	}
	if !a.seen[sent] && !slices.ContainsFunc(a.mayLag, func(way string) bool { return strings.Contains(it.Path, way) }) {
		if it.N < a.latest[line] {
			a.faultLocked("order: %s: %d came after %d", line, it.N, a.latest[line])
		}
		a.latest[line] = it.N
	}
	a.seen[sent], a.seen[receiver+sent] = true, true
}

// checkEnds checks that each input has come to one end. A filter run that was cut short leaves its timers.
func (w *world) checkEnds(cut bool) {
	for line := range strings.Lines(w.rig.stderr.String()) {
		w.delivered("stderr", itemIn([]byte(line)))
	}
	on := map[string]bool{}
	for _, s := range w.routes {
		on[s.name] = s.on
		must(w.rig, layout.RouteIn(w.rig.store, s.name).Rows(layout.Dead).Each(func(_, record []byte) error {
			letter, err := layout.ReadLetter(record)
			if err == nil {
				w.delivered("the store", itemIn(letter.JSON()))
			}
			return err
		}))
	}
	for _, in := range w.inputs {
		s := in.route
		least, most := w.endsOf(in.id, 2*len(w.routes))
		switch acked := s.input.acked[in.position]; {
		case !acked && (w.durable || !cut && s.on && s.hasSource):
			w.fault("unacknowledged: %s", in.id)
		case acked && least == 0 && !w.lostOutput:
			w.fault("lost: %s", in.id)
		case most > 1 && !w.mayRepeat:
			w.fault("repeated: %s", in.id)
		}
	}
	for t, pending := range w.timers {
		if pending < 0 || pending > 0 && (w.durable || !cut && on[t.route]) {
			w.fault("timer: %v was set %d times more than it fired", t, pending)
		}
	}
}

// endsOf counts how often the rarest and the commonest part of an item has ended.
func (a *audit) endsOf(id string, splits int) (least, most int) {
	if splits > 0 {
		least0, most0 := a.endsOf(id+halves[0], splits-1)
		least1, most1 := a.endsOf(id+halves[1], splits-1)
		least, most = min(least0, least1), max(most0, most1)
	}
	return least + a.ends[id], most + a.ends[id]
}

func (a *audit) note(format string, args ...any) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.noteLocked(format, args...)
}

func (a *audit) noteLocked(format string, args ...any) {
	a.events = append(a.events, time.Now().Format("04:05.000 ")+fmt.Sprintf(format, args...))
}

func (a *audit) fault(format string, args ...any) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.faultLocked(format, args...)
}

func (a *audit) faultLocked(format string, args ...any) {
	a.noteLocked("FAULT "+format, args...)
	a.faults = append(a.faults, fmt.Sprintf(format, args...))
}

func (a *audit) story() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return strings.Join(a.events, "\n")
}

func (a *audit) report(t *testing.T) {
	if len(a.faults) > 0 {
		t.Errorf("%s\n%s", a.faults[0], a.story())
	}
}
