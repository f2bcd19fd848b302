package steward

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/plugs"
)

// A stored letter is a dead letter as it is found. It is valid only during the visit.
type storedLetter struct {
	*layout.Letter
	record  []byte
	space   layout.Route
	inShard bool
	row     layout.Row // Dead, or Replay while it waits to be taken up
}

// eachLetter visits the letters that the request selects, each route's oldest first.
func (c *call) eachLetter(visit func(storedLetter) error) error {
	routes, err := c.routesNamed(c.Route)
	if err != nil {
		return err
	}
	missing := map[string]bool{}
	for _, id := range c.IDs {
		missing[id] = true
	}
	for _, route := range routes {
		for i, space := range c.spaces(route) {
			for _, row := range []layout.Row{layout.Replay, layout.Dead} {
				err := c.eachRecord(space.Rows(row), func(id, record []byte) error {
					letter, err := layout.ReadLetter(record)
					if err != nil {
						return fmt.Errorf("the dead letter %q: %w", id, err)
					}
					if c.Stage != "" && letter.Stage != c.Stage || c.Key.Given && (letter.Key == nil || *letter.Key != c.Key.Text) {
						return nil
					}
					delete(missing, letter.ID)
					letter.Route = route // it may have been renamed since
					return cmp.Or(c.ctx.Err(), visit(storedLetter{letter, record, space, i > 0, row}))
				})
				if err != nil {
					return err
				}
			}
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("there is no dead letter %s", brief(strings.Join(sortedKeys(missing), ", ")))
	}
	return nil
}

func (c *call) eachRecord(rows plugs.Space, visit func(id, record []byte) error) error {
	if len(c.IDs) == 0 {
		return rows.Each(visit)
	}
	for _, id := range union(c.IDs, nil) {
		record, found, err := rows.Get(rows.Key([]byte(id)))
		if found {
			err = visit([]byte(id), record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *call) writeLetter(l storedLetter) error {
	line := l.JSON()
	if l.row == layout.Replay {
		line = append(line[:len(line)-1], `,"replaying":true}`...)
	}
	return writeJSONLine(c.out, line)
}

func (c *call) listLetters() error {
	for _, route := range c.file().Order {
		if route.DeadLetter != nil && c.Problems == nil && (c.Route == "" || c.Route == route.Name) {
			c.notef("route %s sends its dead letters to %s, and keeps only those that it cannot send", route.Name, route.DeadLetter)
		}
	}
	if c.JSON {
		return c.eachLetter(c.writeLetter)
	}
	t := newTable(c.out, "ID", "AT", "ROUTE", "KEY", "STAGE", "ERROR")
	err := c.eachLetter(func(l storedLetter) error {
		key, reason := "-", brief(strings.SplitN(l.Error, "\n", 2)[0])
		if l.Key != nil {
			key = brief(*l.Key)
		}
		if l.row == layout.Replay {
			reason = "(to be replayed) " + reason
		}
		return t.row(l.ID, l.At.Format(time.RFC3339), l.Route, key, plain(l.Stage), reason)
	})
	if err == nil && t.rows == 0 {
		c.notef("no dead letters")
	}
	return t.end(err)
}

func (c *call) showLetters() error {
	gap := ""
	return c.eachLetter(func(l storedLetter) error {
		switch {
		case c.JSON:
			return c.writeLetter(l)
		case c.Raw:
			_, err := c.out.Write(l.Message.Body())
			return err
		}
		out := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
		fmt.Fprint(out, gap)
		gap = "\n"
		l.describe(func(name, text string) {
			if text != "" {
				fmt.Fprintf(out, "%s\t%s\n", name, plain(text))
			}
		})
		return out.Flush()
	})
}

func (l storedLetter) describe(row func(name, text string)) {
	row("id", l.ID)
	row("at", l.At.Format(time.RFC3339Nano))
	row("route", l.Route)
	if l.Key != nil {
		row("key", *l.Key)
	}
	if row("from", l.Source); l.File != "" {
		row("from", l.File+":"+strconv.Itoa(l.Line))
	}
	row("stage", l.Stage)
	row("sink", l.Sink)
	row("timer", l.Timer)
	row("attempts", strconv.Itoa(l.Attempts))
	name := "error"
	for line := range strings.Lines(l.Error) {
		row(name, strings.TrimSpace(line))
		name = ""
	}
	if l.row == layout.Replay {
		row("status", "to be replayed")
	} else if l.Stage == layout.StageSource {
		row("status", "not to be replayed: "+unreadable)
	}
	for label := range l.Message.Labels() {
		if label.Kind.IsField() {
			row(label.Kind.FieldName(), string(label.Value))
		} else if label.Kind == plugs.KindHeader {
			row("header."+plain(string(label.Name)), string(label.Value))
		}
	}
	if name = "body"; l.Truncated {
		name = "start of body"
	}
	row(name, string(l.Message.Body()))
}

// changeLetters has change add writes for each selected letter, and stores them.
func (c *call) changeLetters(change func(storedLetter, *plugs.Writes)) error {
	c.letters.Lock()
	defer c.letters.Unlock()
	if len(c.IDs) > 0 {
		// A mistyped id is found before any letter is changed.
		trial := *c
		trial.notes = io.Discard
		if err := trial.eachLetter(func(storedLetter) error { return nil }); err != nil {
			return err
		}
	}
	own := batch{store: c.Store}
	err := c.eachLetter(func(l storedLetter) error {
		if !l.inShard {
			change(l, &own.Writes)
			return own.next()
		}
		// Only a shard's committer may sync, and its next commit takes this along.
		var writes plugs.Writes
		change(l, &writes)
		return l.space.Apply(&writes, false)
	})
	return cmp.Or(err, own.flush(true))
}

func (l storedLetter) keyIn(row layout.Row) []byte { return l.space.Rows(row).Key([]byte(l.ID)) }

func (c *call) replayLetters() error {
	routes, hopeless := map[string]bool{}, map[string]int{}
	var replayed, skipped int
	err := c.changeLetters(func(l storedLetter, writes *plugs.Writes) {
		if why := c.whyNotReplay(l); why != "" {
			hopeless[why]++
			skipped++
			return
		}
		if routes[l.Route], replayed = true, replayed+1; l.row == layout.Dead {
			writes.Delete(l.keyIn(layout.Dead))
			writes.Set(l.keyIn(layout.Replay), l.record)
		}
	})
	sentence := fmt.Sprintf("marked %s for replay; the host is stopped, and replays at the start of its next run", count(replayed, "dead letter"))
	if c.Host != nil || replayed == 0 {
		sentence = "replaying " + count(replayed, "dead letter")
		for route := range routes {
			c.Host.Replay(route)
		}
	}
	if err != nil {
		return err
	}
	var reasons []string
	for _, why := range sortedKeys(hopeless) {
		reasons = append(reasons, fmt.Sprintf("left %s: %s", count(hopeless[why], "dead letter"), why))
	}
	if len(c.IDs) > 0 && skipped > 0 {
		err = errors.New(strings.Join(reasons, "\n"))
	} else if skipped > 0 {
		c.notef("%s", strings.Join(reasons, "\n"))
	}
	return cmp.Or(err, c.report(map[string]int{"replayed": replayed, "skipped": skipped}, sentence))
}

const unreadable = "a message that could not be read can only fail again; send it anew once it is mended, and drop the letter"

func (c *call) whyNotReplay(l storedLetter) string {
	switch {
	case l.Stage == layout.StageSource:
		return unreadable
	case c.file().Routes[l.Route] == nil:
		return fmt.Sprintf("the file no longer has the route %s", l.Route)
	}
	return ""
}

func (c *call) dropLetters() error {
	var dropped, running int
	err := c.changeLetters(func(l storedLetter, writes *plugs.Writes) {
		if l.row == layout.Replay && c.Host != nil && c.Host.Spaces(l.Route) != nil {
			running++
			return
		}
		writes.Delete(l.keyIn(l.row))
		dropped++
	})
	if err != nil {
		return err
	}
	if running > 0 {
		c.notef("left %s: the host is replaying them", count(running, "dead letter"))
	}
	return c.report(map[string]int{"dropped": dropped, "skipped": running}, "dropped "+count(dropped, "dead letter"))
}
