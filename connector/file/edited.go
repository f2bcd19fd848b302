package file

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/pluglane/pluglane/connector"
)

// The values of on_edit.
const (
	onEditRefuse   = "refuse"
	onEditReread   = "reread"
	onEditContinue = "continue"
)

var (
	errEdited = errors.New(`the file was edited after it was read, and reading it again would apply its records twice; ` +
		`undo the edit, or in the route's from set on_edit = "continue" to go on after the last record that was read, ` +
		`or on_edit = "reread" to read it from its start`)
	errPlaceLost = errors.New(`the file was edited, and the place to go on from is no longer known; ` +
		`undo the edit and let the host finish the file first, or set on_edit = "reread" to read it from its start`)
)

// A sample is what is kept of a file's records, to tell an edited file from a new one under the same name.
type sample struct {
	First []uint64   `json:"first,omitempty"` // the hashes of the first few that were submitted
	Last  recordMark `json:"last,omitzero"`
}

// A recordMark says what a record was, and where.
type recordMark struct {
	Hash uint64 `json:"hash"`
	Line int    `json:"line"`
	From uint64 `json:"from"`
	To   uint64 `json:"to"`
}

// markOf hashes the record's start without white space, which an editor may change throughout. A blank has hash 0.
func markOf(input *connector.Input) recordMark {
	mark := recordMark{Line: input.Line, From: input.From, To: input.To}
	text := make([]byte, 0, 1024)
	for _, c := range input.Message.Body() {
		if len(text) == cap(text) {
			break
		} else if c > ' ' {
			text = append(text, c)
		}
	}
	if len(text) > 0 {
		mark.Hash = xxhash.Sum64(text)
	}
	return mark
}

const sampledFirst = 4

func (s *sample) add(inputs []connector.Input) {
	for i := 0; i < len(inputs) && len(s.First) < sampledFirst; i++ {
		if inputs[i].To > s.Last.To {
			s.First = append(s.First, markOf(&inputs[i]).Hash)
		}
	}
	if last := &inputs[len(inputs)-1]; last.To > s.Last.To {
		s.Last = markOf(last)
	}
}

// A comparison takes the place of the intake, and compares a file's records with a sample.
type comparison struct {
	connector.Intake
	old      sample
	text     checksum
	shares   bool       // one of the sample's records is there
	last     recordMark // of the file
	sameHash recordMark // the nearest record that is like the old last one
	sameLine recordMark // the record that now stands in its place, or else the one before
	sameEnd  bool       // a record ends where that one did
}

func (*comparison) NewBatch() *connector.Batch { return new(connector.Batch) }

func (c *comparison) Submit(_ context.Context, batch *connector.Batch) error {
	batch.Parse()
	old := c.old.Last
	distance := func(m recordMark) uint64 { return max(m.To, old.To) - min(m.To, old.To) }
	for i := range batch.Inputs {
		m := markOf(&batch.Inputs[i])
		c.shares = c.shares || m.Hash != 0 && (m.Hash == old.Hash || slices.Contains(c.old.First, m.Hash))
		c.last, c.sameEnd = m, c.sameEnd || m.To == old.To
		if m.Hash != 0 && m.Hash == old.Hash && (c.sameHash.To == 0 || distance(m) < distance(c.sameHash)) {
			c.sameHash = m
		}
		if m.Line < old.Line || m.Line == old.Line && (c.sameLine.Line < m.Line || m.From <= old.From) {
			c.sameLine = m
		}
	}
	return nil
}

// guardsEdits reports whether a changed file must not simply be read again in place of the entry's.
func (s *fileSource) guardsEdits(e *entry) bool {
	if s.OnEdit == onEditReread || s.OnEdit == "" && !s.env.HasState() {
		return false
	}
	_, hint := s.intake.Progress(e.stream)
	return hint != nil || e.Sample.Last.To > 0
}

// findEdited deals with a file that has the name or the identity of a known one, but not its content. It
// returns no entry if the file is to be read as a new one.
func (s *fileSource) findEdited(ctx context.Context, t *inputFile) (*entry, error) {
	named := s.registry.byName[t.name]
	for _, e := range slices.Compact([]*entry{s.registry.byIdentity[t.identity], named}) {
		if e == nil || !s.guardsEdits(e) {
			continue
		}
		c, err := s.compare(ctx, t, e)
		switch {
		case err != nil:
			return nil, err
		case c.last.To == 0:
			return nil, errTooEarly
		case !s.isEdit(c, e):
		case s.OnEdit == onEditContinue:
			return s.continueEdited(t, e, c)
		default:
			e.edited = true
			return nil, errEdited
		}
	}
	if named == nil || named.Text.Size == 0 {
		return nil, nil
	}
	if s.guardsEdits(named) {
		// Only now is a copy such as app.log.old known not to be an editor's backup.
		if found, err := s.readRotated(ctx, named, false); found != nil || err != nil {
			return nil, err
		}
	}
	s.env.Logger.Warn("the file was edited, truncated or replaced, and is read from its start", "file", t.name)
	return nil, nil
}

func (s *fileSource) compare(ctx context.Context, t *inputFile, e *entry) (*comparison, error) {
	c := &comparison{old: e.Sample}
	if c.old.Last.To == 0 {
		c.old.Last.To, _ = s.intake.Progress(e.stream)
	}
	r := newRecordReader(c, s.env, t.name, s.formatFor(e), s.Options)
	r.gzipped, r.checksum, *r.header = t.gzipped, &c.text, e.Header
	if err := r.read(ctx, beforeRead{from(t.file, 0), ctx.Err}, t.gzipped || !s.Follow); err != nil && !c.shares {
		return nil, fmt.Errorf("line %d: %w", r.Line+1, err)
	}
	return c, ctx.Err()
}

// isEdit reports whether a file may hold records that were read of the entry's.
func (s *fileSource) isEdit(c *comparison, e *entry) bool {
	old := e.Sample
	// An edit of every record leaves their number as it was. A growing log only passes through that number.
	asLong := c.last.Line == old.Last.Line && (s.formatFor(e) != formatJSON || c.last.To == old.Last.To)
	return c.shares || len(old.First) == 0 || asLong && (!s.Follow || len(old.First) == 1)
}

// continueEdited returns an entry that goes on after the last record that was read of e.
func (s *fileSource) continueEdited(t *inputFile, e *entry, c *comparison) (*entry, error) {
	if e.open != nil {
		s.drop(e.open)
	}
	place := c.sameHash
	if place.To == 0 {
		place = c.sameLine
	}
	finished, _ := s.intake.Progress(e.stream)
	switch sampled := len(e.Sample.First) > 0; {
	case sampled && max(finished, e.Skip) >= e.Sample.Last.To:
		// Positions are offsets, which the edit may have moved, so the rest is a new stream.
		next := s.newEntry(t)
		next.Format, next.Skip, next.Sample = e.Format, place.To, sample{e.Sample.First, place}
		e.Text = checksum{} // so that a backup is not taken for its rotated log
		e = next
	case !c.sameEnd || sampled && place.To != e.Sample.Last.To:
		e.edited = true
		return nil, errPlaceLost
	}
	e.Text, e.Checked = c.text, version{}
	s.env.Logger.Warn("the file was edited, and is read on after the last record that was read", "file", t.name)
	return e, nil
}
