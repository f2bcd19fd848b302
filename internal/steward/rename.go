package steward

import (
	"errors"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/pluglane/pluglane/internal/config"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/plugs"
)

// What can be renamed.
const (
	OfRoute  = "route"
	OfModule = "module"
	OfSink   = "sink"
)

// A Rename moves what is stored under one name to another.
type Rename struct {
	Of       string `json:"of"`
	From, To string
	// Routes are those whose module or sink it is; with none, all that have it.
	Routes []string
}

// renameKey holds a Rename until it is done. Each row moves in one write, so doing it again finishes it.
var renameKey = []byte("\x00rename")

// Rename does a rename in a stopped host's store.
func (s *Steward) Rename(r Rename) error {
	if err := s.settle(); err != nil {
		return err
	}
	valid, check := config.ValidName, s.checkPartRename
	switch r.Of {
	case OfRoute:
		check = s.checkRouteRename
	case OfSink:
		valid = isSinkName
	case OfModule:
	default:
		return mistakef("a route, a module or a sink can be renamed, but no %q", r.Of)
	}
	for _, name := range []string{r.From, r.To} {
		if !valid(name) {
			return mistakef("no %s can be called %q; sinks are called to, dead_letter and destination.NAME, and the rest as in the file", r.Of, name)
		}
	}
	if r.From == r.To {
		return Mistake("the two names are the same")
	}
	writes := batch{store: s.Store}
	if err := check(&r, &writes); err != nil {
		return err
	}
	intent, err := json.Marshal(r)
	if err != nil {
		return err
	}
	writes.Set(renameKey, intent)
	if err := writes.flush(true); err != nil {
		return err
	}
	return s.finishRename(&r)
}

func (s *Steward) checkRouteRename(r *Rename, writes *batch) error {
	stored, err := s.storedRoutes()
	if err != nil {
		return err
	}
	if _, err := choose("stored route", r.From, stored); err != nil {
		return err
	}
	if held, err := holdsData(s.route(r.To)); err != nil {
		return err
	} else if held {
		return mistakef("route %s has data of its own; to discard that first: %s", r.To, s.command("state delete %s --all", r.To))
	}
	writes.clear(s.route(r.To).Space)
	return nil
}

// checkPartRename checks the rename of a module or a sink, and settles in which routes it is.
func (s *Steward) checkPartRename(r *Rename, writes *batch) error {
	routes, err := s.routesNamed(append(r.Routes, "")[0])
	if err != nil {
		return err
	}
	list, flag := storedModules, "%s --all"
	if r.Of == OfSink {
		list, flag = waitingSinks, "--sink %s"
	}
	var all []string
	r.Routes = nil
	for _, route := range routes {
		known, knownErr := knownNames(s.route(route))
		stored, err := list(s.route(route))
		switch all = union(all, stored); {
		case err != nil || knownErr != nil:
			return errors.Join(err, knownErr)
		case s.isSharded(route) && r.Of == OfModule && known[r.From]:
			return mistakef("route %s keeps its state in %s, under the module's name, which cannot be changed there", route, s.file().Routes[route].From.Settings)
		case !slices.Contains(stored, r.From):
			continue
		case slices.Contains(stored, r.To):
			return mistakef("%s %s of route %s has data of its own; to discard that first: %s", r.Of, r.To, route, s.command("state delete %s "+flag, route, r.To))
		case r.Of == OfSink:
			forgetSink(writes, s.route(route), r.To)
		}
		r.Routes = append(r.Routes, route)
	}
	_, err = choose("stored "+r.Of, r.From, all)
	return err
}

func (s *Steward) finishRename(r *Rename) (err error) {
	writes := &batch{store: s.Store}
	if r.Of == OfRoute {
		err = writes.move(s.route(r.From).Space, s.route(r.To).Space)
	}
	for _, route := range r.Routes {
		if err == nil && r.Of == OfModule {
			err = renameModule(writes, s.route(route), r.From, r.To)
		} else if err == nil && r.Of == OfSink {
			err = renameSink(writes, s.route(route), r.From, r.To)
		}
	}
	if err != nil {
		return err
	}
	writes.Delete(renameKey)
	return writes.flush(true)
}

func renameModule(writes *batch, route layout.Route, from, to string) error {
	return errors.Join(
		writes.move(route.Of(layout.State, from), route.Of(layout.State, to)),
		writes.move(route.Of(layout.Timer, from), route.Of(layout.Timer, to)),
		eachTimerOf(route, from, func(key []byte, due uint64, cell layout.Cell) error {
			cell.Module = to
			writes.Delete(key)
			writes.Set(route.Rows(layout.TimerOrder).Key(layout.Number(due), cell.Append(nil)))
			return writes.next()
		}),
		writes.moveRow(route.Rows(layout.Known), from, to),
		// The letter of a timer is replayed to the module that its stage names.
		writes.relabel(route, func(l *layout.Letter) *string { return &l.Stage }, from, to),
	)
}

func renameSink(writes *batch, route layout.Route, from, to string) error {
	return errors.Join(
		writes.move(route.Of(layout.Outbox, from), route.Of(layout.Outbox, to)),
		writes.moveRow(route.Rows(layout.OutboxNext), from, to),
		writes.moveRow(route.Rows(layout.SinkMark), from, to),
		writes.relabel(route, func(l *layout.Letter) *string { return &l.Sink }, from, to),
	)
}

// eachTimerOf visits a module's rows in the order of due times.
func eachTimerOf(route layout.Route, module string, visit func(key []byte, due uint64, cell layout.Cell) error) error {
	order := route.Rows(layout.TimerOrder)
	return order.Each(func(place, _ []byte) error {
		due, name, badTime := layout.CutNumber(place)
		cell, err := layout.ReadCell(name)
		if err = errors.Join(badTime, err); err != nil || cell.Module != module {
			return err
		}
		return visit(order.Key(place), due, cell)
	})
}

func (b *batch) move(from, to plugs.Space) error {
	return from.Each(func(name, value []byte) error {
		b.Delete(from.Key(name))
		b.Set(to.Key(name), value)
		return b.next()
	})
}

func (b *batch) moveRow(rows plugs.Space, from, to string) error {
	value, found, err := rows.Get(rows.Key([]byte(from)))
	if found {
		b.Delete(rows.Key([]byte(from)))
		b.Set(rows.Key([]byte(to)), value)
	}
	return err
}

// relabel changes a name in a route's dead letters.
func (b *batch) relabel(route layout.Route, field func(*layout.Letter) *string, from, to string) (err error) {
	for _, rows := range []plugs.Space{route.Rows(layout.Dead), route.Rows(layout.Replay)} {
		err = errors.Join(err, rows.Each(func(id, record []byte) error {
			letter, err := layout.ReadLetter(record)
			if err != nil || *field(letter) != from {
				return err
			}
			*field(letter) = to
			b.Set(rows.Key(id), letter.Record())
			return b.next()
		}))
	}
	return err
}
