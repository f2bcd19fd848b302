package engine

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/pluglane/pluglane/connector"
	"github.com/pluglane/pluglane/dedup"
	"github.com/pluglane/pluglane/internal/backlog"
	"github.com/pluglane/pluglane/internal/config"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/plugs"
)

// A program is a definition made ready to run in one partition. It never changes; a reload makes another.
type program struct {
	*definition
	checkKey func(key []byte, message *plugs.Message) error // see connector.Partition

	preparation, stages []stage
	timeless            bool // see config.File.Timeless
	sharesInput         bool // other hosts may read what the source does; see placeAttribute
	marks               map[string]*dedup.Set
	idMarks             *dedup.Set // of the first stage that dedups by message_id, for prefetch
	stateTTLs           map[string]time.Duration

	targets          map[string]*target // by the sink's name
	to, deadLetter   *target
	alsoTo           []*target // the rest of `to`
	destinations     map[string]*target
	destinationNames []string
}

type stage struct {
	config.Stage
	newPlug func() plugs.Plug
	logger  *slog.Logger
}

func (s stage) dedupsByID() bool {
	return len(s.DedupBy) == 1 && s.DedupBy[0].Kind == plugs.KindMessageID
}

// A target is where a partition puts its output for one sink: in the log of a sender or, if its backend
// writes to that sink itself, in the transaction.
type target struct {
	name          string
	sink          *sink
	admitter      connector.Admitter
	transactional bool
	needsPlaces   bool
	sender        *sender // nil for a transactional sink, unless an earlier sink has left output
}

func (t *target) needsIDs() bool { return t.sink != nil && t.sink.needsIDs }

// stageOf returns the first stage that keeps state under that name, or -1.
func (p *program) stageOf(name string) int {
	return slices.IndexFunc(p.stages, func(s stage) bool { return s.Stateful && s.Name == name })
}

// newProgram makes the partition's program for a definition. It takes over what the running one has opened.
func (p *partition) newProgram(d *definition) (next *program, err error) {
	running := p.program.Load()
	if running == nil {
		running = new(program)
		p.ordersTimers = d.Time == nil || !d.file.Timeless() || dedupsAfterTimers(d.Stages)
		if d.Time != nil {
			if p.watermark, err = p.openWatermark(); err != nil {
				return nil, fmt.Errorf("route %s: reading the watermark: %w", p.route.name, err)
			}
		}
		if running.marks, err = p.storedMarks(); err != nil {
			return nil, err
		}
		if p.backlog, err = backlog.Open(p.space.Rows(layout.Backlog), &p.parkedDisk); err != nil {
			return nil, fmt.Errorf("route %s: reading the backlog of stuck keys: %w", p.route.name, err)
		}
	}
	next = &program{
		definition: d, checkKey: p.spec.Check, marks: maps.Clone(running.marks), stateTTLs: map[string]time.Duration{},
		timeless: d.file.Timeless(), targets: map[string]*target{}, destinations: map[string]*target{},
	}
	next.sharesInput = d.Traits().Partitioned && p.isLocal() && !d.Shape().FeedsState // or it is bound to this folder
	if next.preparation, err = p.newStages(next, d.Preparation); err != nil {
		return nil, err
	}
	if !p.repartitions() {
		if next.stages, err = p.newStages(next, d.Stages); err != nil {
			return nil, err
		}
		if at := slices.IndexFunc(next.stages, stage.dedupsByID); at >= 0 {
			next.idMarks = next.marks[next.stages[at].Marks]
		}
		if newPlug := p.host.options.Prelude; newPlug != nil {
			prelude := stage{Stage: config.Stage{Name: preludeList, List: preludeList}, logger: p.logger}
			prelude.newPlug = func() plugs.Plug { return newPlug(p.route.name) }
			next.stages = slices.Insert(next.stages, 0, prelude)
		}
	}

	for name, s := range d.sinks {
		if kept := running.targets[name]; kept != nil && kept.sink == s {
			next.targets[name] = kept
		} else if !p.repartitions() || name == config.SinkDeadLetter {
			if next.targets[name], err = p.newTarget(s); err != nil {
				return nil, err
			}
		}
	}
	next.to, next.deadLetter = next.targets[config.SinkTo], next.targets[config.SinkDeadLetter]
	if p.repartitions() {
		next.to = &target{admitter: p.spec.Repartition, transactional: true}
	}
	for i := 1; i < len(d.To) && !p.repartitions(); i++ {
		next.alsoTo = append(next.alsoTo, next.targets[config.ToName(i)])
	}
	next.destinationNames = slices.Sorted(maps.Keys(d.Destinations))
	for _, name := range next.destinationNames {
		next.destinations[name] = next.targets[config.SinkDestination+name]
	}
	return next, nil
}

func (p *partition) newTarget(s *sink) (t *target, err error) {
	t = &target{name: s.name, sink: s, admitter: s, sender: p.allSenders()[s.name]}
	t.needsPlaces = s.fed == nil && s.settings.Settings.Traits().Places
	if transactional := p.spec.Transactional; transactional != nil && s.fed == nil {
		if admitter := transactional(s.settings.Settings); admitter != nil {
			t.admitter, t.transactional = admitter, true
			if stored, err := p.hasStoredOutput(s.name); !stored || err != nil {
				return t, err
			}
		}
	}
	if t.sender == nil {
		t.sender, err = p.newSender(s.name)
	}
	return t, err
}

// dedupsAfterTimers reports whether what a timer emits may meet marks, which must then last until it has fired.
func dedupsAfterTimers(stages []config.Stage) bool {
	first := slices.IndexFunc(stages, func(s config.Stage) bool { return s.Stateful })
	return first >= 0 && slices.ContainsFunc(stages[first:], config.Stage.Dedups)
}

// preludeList is the place of the stage that Options.Prelude adds.
const preludeList = "prelude"

// newStages adds to the program the marks that it lacks. Those of a stage that is gone stay, so that they are
// still swept, and are there if the stage comes back.
func (p *partition) newStages(next *program, settings []config.Stage) (stages []stage, err error) {
	for _, s := range settings {
		made := stage{Stage: s, logger: p.logger.With("stage", s.Name)}
		if s.Settings == nil {
			made.newPlug = next.plan.Modules[s.Name].NewPlug
		} else {
			made.newPlug = s.Settings.NewPlug
		}
		if s.StateTTL > 0 {
			next.stateTTLs[s.Name] = s.StateTTL
		}
		if s.Dedups() && next.marks[s.Marks] == nil {
			if next.marks[s.Marks], err = p.openMarks(s.Marks); err != nil {
				return nil, err
			}
		}
		stages = append(stages, made)
	}
	return stages, nil
}

func (p *partition) openMarks(name string) (*dedup.Set, error) {
	now := p.clock.Now()
	if p.watermark != nil {
		now = time.UnixMilli(0) // only a sweep knows which marks no message needs any longer
	}
	opened, err := dedup.Open(p.space.MarksOf(name), now, p.host.simulated || p.watermark != nil)
	if err != nil {
		return nil, fmt.Errorf("route %s: reading the marks of dedup: %w", p.route.name, err)
	}
	return opened, nil
}

func (p *partition) storedMarks() (map[string]*dedup.Set, error) {
	marks := map[string]*dedup.Set{}
	names, err := p.space.MarkedStages()
	for i := 0; err == nil && i < len(names); i++ {
		marks[names[i]], err = p.openMarks(names[i])
	}
	return marks, err
}
