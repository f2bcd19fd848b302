package steward

import (
	"errors"
	"fmt"
	"slices"

	"github.com/pluglane/pluglane/internal/layout"
)

// forget deletes all that is stored for a route, or for one of its modules or sinks.
func (c *call) forget() error {
	if _, err := c.routesNamed(c.Route); err != nil {
		return err
	}
	route, settings := c.route(c.Route), c.file().Routes[c.Route]
	what, inUse := "route "+c.Route, settings != nil
	writes := &batch{store: c.Store}
	var erase func() error
	switch {
	case c.Sink != "":
		waiting, err := waitingSinks(route)
		if _, unknown := choose("sink with waiting output called", c.Sink, waiting); err != nil || unknown != nil {
			return errors.Join(err, unknown)
		}
		what = fmt.Sprintf("the sink %s of %s", c.Sink, what)
		erase = func() error { forgetSink(writes, route, c.Sink); return nil }
	case c.Module != "":
		known, err := knownNames(route)
		if err == nil && !known[c.Module] {
			err = c.checkModule(c.Route)
		}
		if err != nil {
			return err
		}
		what, inUse = fmt.Sprintf("module %s of %s", c.Module, what), inUse && slices.Contains(modulesOf(settings), c.Module)
		erase = func() error { return forgetModule(writes, route, c.Module) }
	default:
		erase = func() error { writes.clear(route.Space); return nil }
	}
	switch {
	case inUse && c.isSharded(c.Route) && c.Sink == "":
		return mistakef("the state of %s is kept in %s, and cannot be deleted as a whole from here", what, settings.From.Settings)
	case inUse && c.Host != nil:
		return mistakef("%s is in use; stop the host first", what)
	}
	if err := erase(); err != nil {
		return err
	}
	if err := writes.flush(true); err != nil {
		return err
	}
	return Report(c.out, c.JSON, map[string]int{"deleted": 1}, "deleted all that was stored for "+what)
}

// forgetModule removes the state last, so that a crash leaves the module to be seen and deleted again.
func forgetModule(writes *batch, route layout.Route, module string) error {
	err := eachTimerOf(route, module, func(key []byte, _ uint64, cell layout.Cell) error {
		writes.Delete(key)
		writes.Delete(route.Rows(layout.Timer).Key(cell.Append(nil)))
		return writes.next()
	})
	writes.clear(route.Of(layout.State, module))
	writes.Delete(route.Rows(layout.Known).Key([]byte(module)))
	return err
}

func forgetSink(writes *batch, route layout.Route, sink string) {
	writes.clear(route.Of(layout.Outbox, sink))
	writes.Delete(route.Rows(layout.OutboxNext).Key([]byte(sink)))
	writes.Delete(route.Rows(layout.SinkMark).Key([]byte(sink)))
}
