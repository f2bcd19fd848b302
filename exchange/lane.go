package exchange

import (
	"bytes"
	"container/heap"
	"slices"
	"sync"
	"time"
)

// A lane runs one item at a time. Each key with unfinished work has one flow, which is ready, running or
// parked; the item that runs stays at the head of its flow until it is done. The lock covers everything
// but the calls to the worker.
type lane[T any] struct {
	number int
	config *LanesConfig[T]
	ended  chan struct{}

	mu       sync.Mutex
	wake     sync.Cond
	inbox    []arrival[T]
	absorbed int // the start of inbox, which is in flows by now
	flows    flowTable[T]
	ready    flowQueue[T]
	parked   flowHeap[T]
	disarm   func() bool
	started  bool
	draining bool
	deadline time.Time // while draining: later retries are not waited for
	halted   bool

	slowAfter  time.Time // the items that were last absorbed are slow if they take until then
	prefetched [refillSize]T
}

type arrival[T any] struct {
	Item[T]
	since int64
}

func newLane[T any](number int, config *LanesConfig[T]) *lane[T] {
	l := &lane[T]{number: number, config: config, ended: make(chan struct{})}
	l.wake.L = &l.mu
	return l
}

// deliver only appends, so that sorting items by key is done by the lanes in parallel.
func (l *lane[T]) deliver(since time.Time, items []Item[T]) {
	nanos := since.UnixNano()
	l.mu.Lock()
	before := len(l.inbox)
	l.inbox = slices.Grow(l.inbox, len(items))[:before+len(items)]
	for i := range items {
		arrival := &l.inbox[before+i]
		arrival.Item, arrival.since = items[i], nanos
	}
	l.rouse()
	l.mu.Unlock()
}

func (l *lane[T]) rouse() {
	if !l.started {
		l.started = true
		go l.run()
	}
	l.wake.Signal()
}

func (l *lane[T]) run() {
	defer close(l.ended)
	worker := l.config.NewWorker(l.number)
	defer worker.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	prefetcher, _ := worker.(Prefetcher[T])
	for busy := false; !l.halted; {
		if l.ready.first == nil {
			l.refill(prefetcher)
		}
		flow := l.ready.pop()
		switch {
		case flow != nil:
			busy = true
			work, attempt := flow.head.work, flow.failures+1
			l.mu.Unlock()
			next := worker.Run(work, attempt)
			l.mu.Lock()
			l.advance(flow, next)
		case l.absorbed < len(l.inbox): // the last refill held only items of parked keys
		case busy:
			busy = false
			l.mu.Unlock()
			worker.Idle()
			l.mu.Lock()
		case l.draining && (len(l.parked) == 0 || !l.deadline.IsZero() && l.parked[0].due.After(l.deadline)):
			return
		default:
			l.wake.Wait()
		}
	}
}

const (
	// refillSize is few enough items for them and their flows to stay in the processor's cache until they run.
	refillSize = 32
	slowItem   = 200 * time.Microsecond
)

// refill gives a lane that has nothing ready more to run. While items are quick and no key has many, the order in
// which they came is fair enough, and it takes only a few.
func (l *lane[T]) refill(prefetcher Prefetcher[T]) {
	waiting, slowAfter := l.inbox[l.absorbed:], l.slowAfter
	if l.slowAfter = (time.Time{}); len(waiting) > refillSize {
		now := time.Now()
		if slowAfter.IsZero() || now.Before(slowAfter) {
			waiting = waiting[:refillSize]
		}
		l.slowAfter = now.Add(time.Duration(len(waiting)) * slowItem)
	}
	if prefetcher != nil && len(waiting) > 1 && len(waiting) <= refillSize {
		for i := range waiting {
			l.prefetched[i] = waiting[i].Work
		}
		prefetcher.Prefetch(l.prefetched[:len(waiting)])
		clear(l.prefetched[:])
	}
	l.absorb(len(waiting))
}

// giveWay lets all keys line up before one that has ended its turn with items left. Among many keys with quick
// items that is mere chance, and needs no remedy.
func (l *lane[T]) giveWay() {
	waiting := len(l.inbox) - l.absorbed
	if waiting == 0 {
		return
	}
	if now := time.Now(); l.flows.count <= refillSize || now.After(l.slowAfter) {
		l.absorb(waiting)
		l.slowAfter = now.Add(time.Duration(waiting) * slowItem)
	}
}

// absorb moves the first so many items from the inbox to their flows.
func (l *lane[T]) absorb(count int) {
	arrivals := l.inbox[l.absorbed:][:count]
	for i := range arrivals {
		arrival := &arrivals[i]
		flow, node := l.flows.append(arrival.Key, arrival.Hash, arrival.Work, arrival.since)
		if flow.head == node {
			l.ready.push(flow)
		} else if !flow.due.IsZero() && (flow.head.next != node || !l.spill(flow)) {
			l.parkNode(node)
		}
	}
	clear(arrivals)
	if l.absorbed += count; l.absorbed > 2*(len(l.inbox)-l.absorbed) {
		l.inbox, l.absorbed = l.inbox[:copy(l.inbox, l.inbox[l.absorbed:])], 0
	}
}

func (l *lane[T]) absorbAll() { l.absorb(len(l.inbox) - l.absorbed) }

// itemsPerTurn is more than one so that items finish in about the order in which they came. Otherwise the
// second item of each key would wait a whole round, and hold its batch's room for that long.
const itemsPerTurn = 3

func (l *lane[T]) advance(flow *flow[T], next Next) {
	if !next.Again {
		if !l.flows.finishHead(flow) {
			return
		}
		if flow.streak++; flow.streak < itemsPerTurn {
			l.ready.pushFront(flow)
		} else {
			l.giveWay()
			l.ready.push(flow)
		}
		return
	}
	l.giveWay()
	if !next.Uncounted {
		flow.failures++
	}
	if next.Reason != nil {
		flow.reason = next.Reason
	}
	if flow.lastParked == nil {
		l.parkNode(flow.head)
		flow.lastParked = flow.head
	}
	for l.spill(flow) {
		continue
	}
	// Starting after the last parked node keeps many retries of a long backlog linear.
	for node := flow.lastParked.next; node != nil; node = node.next {
		l.parkNode(node)
	}
	flow.due = l.config.Clock.Now().Add(next.After)
	l.park(flow)
}

// spill offers the second item of a flow to Spill, and reports whether that took it.
func (l *lane[T]) spill(flow *flow[T]) bool {
	second := flow.head.next
	if second == nil || l.config.Spill == nil || !l.config.Spill(flow.head.work, second.work) {
		return false
	}
	l.flows.removeSecond(flow)
	return true
}

func (l *lane[T]) parkNode(node *node[T]) {
	if l.config.Park != nil {
		node.work = l.config.Park(node.work)
	}
}

func (l *lane[T]) park(flow *flow[T]) {
	if heap.Push(&l.parked, flow); l.parked[0] == flow {
		l.arm()
	}
}

func (l *lane[T]) arm() {
	if l.disarm != nil {
		l.disarm()
	}
	if len(l.parked) > 0 {
		l.disarm = l.config.Clock.AfterFunc(l.parked[0].due.Sub(l.config.Clock.Now()), l.unpark)
	}
}

func (l *lane[T]) unpark() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for now := l.config.Clock.Now(); len(l.parked) > 0 && !l.parked[0].due.After(now); {
		l.makeReady(heap.Pop(&l.parked).(*flow[T]))
	}
	l.arm()
}

func (l *lane[T]) wakeEarly(choose func(T) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.parked = slices.DeleteFunc(l.parked, func(flow *flow[T]) bool {
		chosen := choose(flow.head.work)
		if chosen {
			l.makeReady(flow)
		}
		return chosen
	})
	heap.Init(&l.parked)
	l.arm()
}

func (l *lane[T]) makeReady(flow *flow[T]) {
	flow.due, flow.lastParked = time.Time{}, flow.tail
	l.ready.push(flow)
	l.wake.Signal()
}

func (l *lane[T]) drain(deadline time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.draining, l.deadline = true, deadline
	l.signalEnd()
}

func (l *lane[T]) halt() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.halted = true
	l.signalEnd()
}

func (l *lane[T]) signalEnd() {
	if !l.started {
		l.started = true
		close(l.ended)
	}
	l.wake.Signal()
}

// surrender waits for a halted lane to end, and takes its flows.
func (l *lane[T]) surrender() (flows []*flow[T]) {
	<-l.ended
	l.mu.Lock()
	defer l.mu.Unlock()
	l.absorbAll()
	for flow := l.ready.pop(); flow != nil; flow = l.ready.pop() {
		flows = append(flows, flow)
	}
	flows = append(flows, l.parked...)
	l.flows, l.parked = flowTable[T]{}, nil
	l.arm()
	return flows
}

func (l *lane[T]) adopt(flow *flow[T]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flows.insert(flow)
	if flow.due.IsZero() {
		l.ready.push(flow)
	} else {
		l.park(flow)
	}
	l.rouse()
}

func (l *lane[T]) inspect(visit func(Backlog)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.absorbAll()
	for flow := range l.flows.all {
		visit(Backlog{
			Lane: l.number, Key: flow.key, Items: flow.length, Oldest: time.Unix(0, flow.head.since),
			Failures: flow.failures, Due: flow.due, Reason: flow.reason,
		})
	}
}

func (l *lane[T]) peek(key []byte, visit func(T) bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.absorbAll()
	for flow := range l.flows.all {
		if !bytes.Equal(flow.key, key) {
			continue
		}
		node := flow.head
		if flow.due.IsZero() {
			node = node.next
		}
		for ; node != nil; node = node.next {
			if !visit(node.work) {
				return false
			}
		}
	}
	return true
}
