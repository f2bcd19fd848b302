package steward

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pluglane/pluglane/internal/config"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/plugs"
)

// A vetting compares the names in a file with those in the store.
type vetting struct {
	*Steward
	logger    *slog.Logger
	reloading bool
	refusals  []string
	writes    plugs.Writes
}

// Vet refuses a file that would start on empty state because of a rename, or leave output undelivered, and
// warns of what is stored for nothing. The names of a file that passes are known from then on.
func (s *Steward) Vet(logger *slog.Logger, reloading bool) error {
	if err := s.CheckOwner(); err != nil {
		return err
	}
	if err := s.settle(); err != nil {
		return err
	}
	v := &vetting{Steward: s, logger: logger, reloading: reloading}
	if err := v.routes(); err != nil {
		return err
	}
	if len(v.refusals) > 0 {
		return Mistake(strings.Join(v.refusals, "\n"))
	}
	if s.usesDefaultFolder() {
		v.writes.Set(ownerKey, []byte(filepath.Base(s.File.Path)))
	}
	// No sync is needed: the first commit that stores anything under these names makes this safe too.
	return s.Store.Apply(&v.writes, false)
}

// ownerKey holds the name of the file that a default data folder belongs to.
var ownerKey = []byte("\x00owner")

func (s *Steward) usesDefaultFolder() bool {
	return s.File.Host.DataDir == filepath.Join(s.File.Dir, ".pluglane")
}

// CheckOwner keeps two files in one folder from taking each other's data, as both default to the same place.
func (s *Steward) CheckOwner() error {
	owner, found, err := s.Store.Get(ownerKey)
	if !found || !s.usesDefaultFolder() {
		return err
	}
	return s.checkOwnerIs(string(owner))
}

func (s *Steward) checkOwnerIs(owner string) error {
	name := filepath.Base(s.File.Path)
	theirs, err := os.Stat(filepath.Join(s.File.Dir, owner))
	if ours, _ := os.Stat(s.File.Path); err != nil || os.SameFile(theirs, ours) {
		return nil //nolint:nilerr // A file that is gone has been renamed to this one.
	}
	return mistakef("%s: the data folder %s belongs to %s, as files in one folder share the default one\n"+
		"  to keep them apart, give this file its own: [host] data_dir = %q\n"+
		"  to take that data over, move %s away",
		s.File.Path, s.File.Host.DataDir, owner, strings.TrimSuffix(name, ".toml")+".data", owner)
}

func (v *vetting) routes() error {
	stored, err := v.storedRoutes()
	if err != nil {
		return err
	}
	inFile := sortedKeys(v.File.Routes)
	appeared, err := v.unknownRoutes(inFile)
	if err != nil {
		return err
	}
	for _, name := range without(stored, inFile) {
		route := v.route(name)
		held, err := holdsData(route)
		if err != nil {
			return err
		}
		discard := v.command("state delete %s --all", name)
		switch {
		case !held:
			known := route.Rows(layout.Known)
			v.writes.DeleteRange(known.Prefix, known.End())
		case len(appeared) > 0:
			v.refuseRename("route "+name, appeared, discard, func(to string) string { return v.command("state rename route %s %s", name, to) })
		default:
			if err := v.sinks(name, nil); err != nil {
				return err
			}
			v.logger.Warn("the file no longer has a route whose data is kept", "route", name, "to_delete_it", discard)
		}
	}
	for _, name := range inFile {
		if err := errors.Join(v.modules(v.File.Routes[name]), v.sinks(name, sortedKeys(v.File.Routes[name].Sinks()))); err != nil {
			return err
		}
	}
	return nil
}

func (v *vetting) unknownRoutes(names []string) (unknown []string, _ error) {
	for _, name := range names {
		known, knownErr := knownNames(v.route(name))
		held, err := holdsData(v.route(name))
		if err = errors.Join(err, knownErr); err != nil {
			return nil, err
		}
		if !known[""] && !held {
			unknown = append(unknown, name)
		}
	}
	return unknown, nil
}

func (v *vetting) modules(settings *config.Route) error {
	route, inFile := v.route(settings.Name), modulesOf(settings)
	stored, err := storedModules(route)
	known, knownErr := knownNames(route)
	if err = errors.Join(err, knownErr); err != nil {
		return err
	}
	delete(known, "")
	sharded := settings.Traits().Sharded
	if sharded {
		// Its state cannot be seen from here, so any module that it has had may have some.
		stored = union(stored, sortedKeys(known))
	}
	appeared := without(inFile, union(stored, sortedKeys(known)))
	for _, name := range without(stored, inFile) {
		discard := v.command("state delete %s %s --all", settings.Name, name)
		if len(appeared) == 0 {
			v.logger.Warn("the route no longer has a module whose state is kept", "route", settings.Name, "module", name, "to_delete_it", discard)
			continue
		}
		v.refuseRename(fmt.Sprintf("module %s of route %s", name, settings.Name), appeared, discard, func(to string) string {
			if sharded {
				return fmt.Sprintf("change it back, as %s keeps the state under the old name", settings.From.Settings)
			}
			return v.command("state rename module %s %s --route %s", name, to, settings.Name)
		})
	}
	rows := route.Rows(layout.Known)
	for _, name := range without(sortedKeys(known), union(stored, inFile)) {
		v.writes.Delete(rows.Key([]byte(name)))
	}
	for _, name := range append(inFile, "") {
		v.writes.Set(rows.Key([]byte(name)))
	}
	return nil
}

func (v *vetting) refuseRename(vanished string, appeared []string, discard string, rename func(to string) string) {
	v.refusef("%s: %s has stored data but is not in the file, while %s would start empty", v.File.Path, vanished, strings.Join(appeared, " and "))
	for _, to := range appeared {
		v.refusef("  if it was renamed to %s%s: %s", to, v.stopFirst(), rename(to))
	}
	v.refusef("  if its data is not wanted%s: %s", v.stopFirst(), discard)
}

// sinks refuses to leave output waiting for a sink that the route no longer has.
func (v *vetting) sinks(name string, inFile []string) error {
	route := v.route(name)
	waiting, err := waitingSinks(route)
	if err != nil {
		return err
	}
	for _, sink := range without(waiting, inFile) {
		if stuck, err := v.isStuck(route.Of(layout.Outbox, sink)); err != nil {
			return err
		} else if !stuck {
			continue
		}
		v.refusef("%s: route %s has output waiting for its sink %s, which is not in the file; put that back until it is delivered", v.File.Path, name, sink)
		for _, to := range slices.DeleteFunc(without(inFile, waiting), func(to string) bool { return to == config.SinkDeadLetter }) {
			v.refusef("  to send it to %s instead%s: %s", to, v.stopFirst(), v.command("state rename sink %s %s --route %s", sink, to, name))
		}
		v.refusef("  if it is not wanted%s: %s", v.stopFirst(), v.command("state delete %s --sink %s", name, sink))
	}
	return nil
}

// isStuck tells output that waits from output that is only passing through a running host, which goes on
// delivering to a sink that a reload removes.
func (v *vetting) isStuck(outbox plugs.Space) (bool, error) {
	oldest, err := outbox.First(outbox.Prefix)
	for end := time.Now().Add(v.File.Host.StopTimeout); v.reloading && err == nil && time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		var now []byte
		if now, err = outbox.First(outbox.Prefix); now == nil || !bytes.Equal(now, oldest) {
			return false, err
		}
	}
	return true, err
}

func (v *vetting) stopFirst() string {
	if v.reloading {
		return ", stop the host first"
	}
	return ""
}

func (v *vetting) refusef(format string, args ...any) {
	v.refusals = append(v.refusals, fmt.Sprintf(format, args...))
}
