// Package sizing works out the most memory that a host can take, from its file and its modules.
package sizing

import (
	"slices"

	"github.com/pluglane/pluglane/connector/file"
	"github.com/pluglane/pluglane/hostabi"
	"github.com/pluglane/pluglane/internal/config"
	"github.com/pluglane/pluglane/internal/engine"
	"github.com/pluglane/pluglane/internal/store"
	"github.com/pluglane/pluglane/plugs"
)

const (
	// program is the binary, goroutines' stacks, the log's queue, the admin server and small buffers.
	program = 64 * plugs.MiB
	// Partitions is how many of a partitioned source's a host is taken to own. Each has lanes of its own.
	Partitions = 16
	// partitionQueues is how many times a route's queues its partitions hold between them.
	partitionQueues = 3
	// shownKeys is how many of a route's keys the status page keeps: hot, stuck and failed ones.
	shownKeys = 192
	// stuckKey is what a key takes in memory while its messages wait on disk.
	stuckKey = plugs.KiB
)

// An Estimate is the most memory that a process can take, by what takes it.
type Estimate struct {
	Instances  plugs.Size // of modules
	Compiling  plugs.Size // at the start and at a reload; it also covers the code that stays
	Attempts   plugs.Size // what each lane's attempt may hold
	Queues     plugs.Size
	Caches     plugs.Size // of state and of dedup
	Tables     plugs.Size // twice, as a reload reads the new beside the old
	Connectors plugs.Size
	Store      plugs.Size
	Program    plugs.Size
	Garbage    plugs.Size // what the heap grows by between collections
}

// Total is the figure for the process.
func (e Estimate) Total() plugs.Size {
	return e.Instances + e.Compiling + e.Program + e.heap() + e.Garbage
}

// heap is what the collector manages. Guests' memory is mapped apart from it.
func (e Estimate) heap() plugs.Size {
	return e.Attempts + e.Queues + e.Caches + e.Tables + e.Connectors + e.Store
}

// Worst returns the estimate for a plan, with every limit reached at once.
func Worst(plan *engine.Plan) Estimate {
	e := Estimate{Program: program, Store: store.WorstMemory}
	if !plan.File.Durable() {
		e.Store += store.FilterMemory
	}
	for _, module := range plan.Modules {
		e.Compiling += module.Info().CompileMemory
	}
	for _, table := range plan.Tables {
		e.Tables += 2 * table.Size()
	}
	for _, route := range plan.File.Order {
		if plan.File.Host.Admin != "" {
			e.Caches += shownKeys * plan.File.Limits.KeySize
		}
		e.addLanes(plan, route)
		e.addQueues(plan.File, route)
		e.addConnectors(&plan.File.Limits, route)
	}
	e.Garbage = max(e.heap()/2, Headroom(plan))
	return e
}

func largestMessage(limits *plugs.Limits) plugs.Size {
	return limits.MessageSize + limits.HeaderSize + limits.KeySize
}

func (e *Estimate) addLanes(plan *engine.Plan, route *config.Route) {
	copies, lanes := plugs.Size(1), plugs.Size(engine.LaneCount(route))
	if route.SourceHoldsState() {
		copies = Partitions
	}
	e.addStages(plan, route.Preparation, copies)
	e.addStages(plan, route.Stages, copies*lanes)
	// The lane hands each output on in a copy.
	e.Attempts += copies * lanes * largestMessage(&plan.File.Limits)

	if !route.Unordered && slices.ContainsFunc(route.Stages, isStateful) {
		e.Caches += plan.File.Host.StateCache
		// An attempt's view of its state, and the cells that take that over, are beyond the cache's bound.
		e.Attempts += copies * lanes * 2 * plan.File.Limits.StateSize
	}
}

func isStateful(stage config.Stage) bool { return stage.Stateful }

// mayEmit is true of any plug from outside, and of window, which is the one built-in with state.
func mayEmit(stage config.Stage) bool { return !stage.BuiltIn || stage.Stateful }

// addStages adds a list of stages that so many workers each run.
func (e *Estimate) addStages(plan *engine.Plan, stages []config.Stage, workers plugs.Size) {
	limits := &plan.File.Limits
	for _, stage := range stages {
		// Each stage may replace the message, and the old one stays until the attempt ends.
		e.Attempts += workers * largestMessage(limits)
		if stage.Settings == nil {
			e.Instances += workers * plan.Modules[stage.Name].Info().WorstMemory
		}
		if stage.Marks != "" {
			// A table that grows is copied, and marks move to disk only after a commit.
			e.Caches += plan.File.Dedup.Memory * 3 / 2
		}
	}
	if slices.ContainsFunc(stages, mayEmit) {
		e.Attempts += workers * 2 * limits.EmittedSize // as emitted, and as handed on
	}
}

func (e *Estimate) addQueues(settings *config.File, route *config.Route) {
	queues, limits := plugs.Size(1), &settings.Limits
	if route.SourceHoldsState() {
		queues = partitionQueues
	}
	// A queue is found to be full only once it has taken one message too many.
	e.Queues += queues * (2*route.Queue.Size + route.Queue.ParkedSize + 2*largestMessage(limits))
	if len(route.Key) > 0 {
		e.Queues += queues * plugs.Size(route.Queue.ParkedMessages) * stuckKey
	}
	// A commit copies the output and the state that wait for it, and the store copies that again.
	commit := route.Queue.Size + largestMessage(limits)
	if slices.ContainsFunc(route.Stages, mayEmit) {
		commit += plugs.Size(engine.LaneCount(route)) * (limits.EmittedSize + limits.StateSize)
	}
	if settings.Durable() {
		e.Queues += queues * 2 * commit
	} else if route.Stateful() {
		// A filter run writes half of its cache to the store at a time, with the same two copies.
		e.Queues += settings.Host.StateCache
	}
}

func (e *Estimate) addConnectors(limits *plugs.Limits, route *config.Route) {
	add := func(worstMemory func(*plugs.Limits) plugs.Size) {
		if worstMemory != nil {
			e.Connectors += worstMemory(limits)
		} else {
			e.Connectors += 2 * largestMessage(limits) // a buffer that doubles until it holds one
		}
	}
	if route.From != nil {
		add(route.Traits().WorstMemory)
	}
	if route.ServeState != nil {
		add(route.ServeState.Settings.Traits().WorstMemory)
		e.Caches += engine.AnswerCacheSize
	}
	for _, sink := range route.Sinks() {
		if sink.Settings == nil {
			add(nil)
		} else if sink.Type() != file.Discard.Name {
			add(sink.Settings.Traits().WorstMemory)
		}
	}
}

var localSinks = []string{file.Stdout.Name, file.Stderr.Name, file.File.Name, file.Discard.Name, config.RouteSinkType}

// Headroom is the least that the heap should grow by between collections. It is small only for a run that
// makes next to no garbage: one that keeps off the network, and makes no instance for each message.
func Headroom(plan *engine.Plan) plugs.Size {
	littleGarbage := plan.File.Finite()
	for name, module := range plan.Modules {
		littleGarbage = littleGarbage && len(plan.File.Modules[name].AllowHosts) == 0 && module.Info().Entry != hostabi.CommandEntry
	}
	for _, route := range plan.File.Routes {
		for _, sink := range route.Sinks() {
			littleGarbage = littleGarbage && slices.Contains(localSinks, sink.Type())
		}
	}
	switch {
	case !littleGarbage:
		return 96 * plugs.MiB
	case plan.File.Durable(): // the store makes some
		return 32 * plugs.MiB
	}
	return 4 * plugs.MiB
}
