// Package steward looks at and mends what a durable run keeps: state, dead letters, backups and the names
// that they are stored under. A [Steward] does the work, in the command's own process if the host is stopped,
// and in the host's if it runs, where a [Server] hands it the requests.
package steward

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/pluglane/pluglane/internal/config"
	"github.com/pluglane/pluglane/internal/engine"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/plugs"
)

// A Steward has the store of one file.
type Steward struct {
	Store plugs.Store
	// Program is what the user calls the binary, for the commands that errors offer.
	Program string
	// File is the one that the host is to run. Once Host is set, it is whichever the host is running.
	File *config.File
	Host *engine.Host

	// Two replays of one letter at once could run it twice.
	letters sync.Mutex
}

// An Op is a command.
type Op string

// The commands that a running host can do too.
const (
	StateList   Op = "state list"
	StateGet    Op = "state get"
	StateSet    Op = "state set"
	StateDelete Op = "state delete"
	StateForget Op = "state forget"
	StateExport Op = "state export"
	DeadList    Op = "dead list"
	DeadShow    Op = "dead show"
	DeadReplay  Op = "dead replay"
	DeadDrop    Op = "dead drop"
)

// A Request is a command with its arguments. Those that it leaves empty select everything.
type Request struct {
	Op        Op
	JSON, Raw bool

	Route, Module, Sink, Stage string
	// Either may be the empty text, which is the key of a route that has none.
	Key, Name Choice
	IDs       []string
	Values    []Value
}

// A Choice is a text that may be left out.
type Choice struct {
	Text  string
	Given bool
}

func (c Choice) admits(text string) bool { return !c.Given || c.Text == text }

// A Mistake is an error in what was asked, and not in doing it.
type Mistake string

func (m Mistake) Error() string { return string(m) }

func mistakef(format string, args ...any) error { return Mistake(fmt.Sprintf(format, args...)) }

// A Doer is a steward, or a client of one.
type Doer interface {
	// Do writes the result to out, and what else the user should know to notes.
	Do(ctx context.Context, request Request, out, notes io.Writer) error
}

// A call is a request that is being done.
type call struct {
	*Steward
	Request
	ctx   context.Context
	out   *bufio.Writer
	notes io.Writer
}

var commands = map[Op]func(*call) error{
	StateList: (*call).listState, StateGet: (*call).getState, StateSet: (*call).setState,
	StateDelete: (*call).deleteState, StateForget: (*call).forget, StateExport: (*call).export,
	DeadList: (*call).listLetters, DeadShow: (*call).showLetters,
	DeadReplay: (*call).replayLetters, DeadDrop: (*call).dropLetters,
}

// Do does a request.
func (s *Steward) Do(ctx context.Context, request Request, out, notes io.Writer) error {
	command := commands[request.Op]
	if command == nil {
		return mistakef("the running host has no command %q; use the binary that it runs", request.Op)
	}
	if err := s.settle(); err != nil {
		return err
	}
	c := &call{s, request, ctx, bufio.NewWriterSize(out, 64<<10), notes}
	return cmp.Or(command(c), c.out.Flush())
}

func (s *Steward) file() *config.File {
	if s.Host != nil {
		return s.Host.Plan().File
	}
	return s.File
}

func (s *Steward) route(name string) layout.Route { return layout.RouteIn(s.Store, name) }

// isSharded reports whether a route's source keeps the route's data, so that the store has only a cache.
func (s *Steward) isSharded(route string) bool {
	settings := s.file().Routes[route]
	if settings == nil || !settings.Traits().Sharded {
		return false
	}
	return len(modulesOf(settings)) > 0 || slices.ContainsFunc(settings.Stages, func(s config.Stage) bool { return s.Window != "" })
}

// spaces returns where a route's data is: its own space, and then those of the shards that are running here.
func (c *call) spaces(route string) []layout.Route {
	switch {
	case !c.isSharded(route):
	case c.Host == nil:
		c.notef("left out: %s", c.outOfReach(route))
	default:
		if spaces := c.Host.Spaces(route); spaces != nil {
			return spaces
		}
	}
	return []layout.Route{c.route(route)}
}

func (s *Steward) outOfReach(route string) error {
	return mistakef("route %s keeps its state and dead letters in %s, which only a running host can reach; start it first",
		route, s.file().Routes[route].From.Settings)
}

func (c *call) notef(format string, args ...any) { fmt.Fprintf(c.notes, format+"\n", args...) }
