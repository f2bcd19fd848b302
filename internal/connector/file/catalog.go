package file

import (
	"crypto/rand"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/pluglane/pluglane/plugs"
)

// A catalog knows which stream each file is, so that a file is read once whatever becomes of its name. How
// far each stream is finished is the engine's to keep.
type catalog struct {
	space   plugs.Space
	byName  map[string]*entry
	byRoot  map[string][]*entry
	unnamed []*entry
}

// An entry is stored under the name of its stream.
type entry struct {
	Name string `json:"-"`
	// Lost says that another file has that name by now.
	Lost bool   `json:"lost,omitzero"`
	Root string `json:"-"` // see rootOf
	// Format is that of the name that the file was first seen under.
	Format string `json:"format"`
	// Since is when the file had last changed when it was first seen, in Unix ns.
	Since   int64 `json:"since"`
	Rotated bool  `json:"rotated,omitzero"`
	// Copy knows the file once it is a packed or a shorter copy of the one that the bookmark knows.
	Copy *fingerprint `json:"copy,omitzero"`
	// End spares unpacking a file only to learn that all of it is finished.
	End packedEnd `json:"end,omitzero"`

	stream string
	lostAt time.Time
	// Once this run has had the file open, it knows better than the store how far it was read.
	open   *tracked
	closed *bookmark
}

// A packedEnd says that a packed file of that size ends at that position.
type packedEnd struct {
	Size     int64  `json:"size"`
	Position uint64 `json:"position"`
}

// Names of files need not be UTF-8, which JSON cannot hold. So a row is ‹Name›, ‹Root› and then the rest.
func (e *entry) record() []byte {
	text, _ := json.Marshal(e) // only numbers and words
	return append(plugs.AppendSized(plugs.AppendSized(nil, []byte(e.Name)), []byte(e.Root)), text...)
}

func (c *catalog) load(space plugs.Space) error {
	*c = catalog{space: space.Within([]byte("file ")), byName: map[string]*entry{}, byRoot: map[string][]*entry{}}
	return c.space.Each(func(stream, record []byte) error {
		name, record := plugs.CutSized(record)
		root, record := plugs.CutSized(record)
		e := &entry{stream: string(stream)}
		if json.Unmarshal(record, e) != nil {
			return plugs.ErrBadRecord
		}
		e.Name, e.Root = string(name), string(root)
		if c.byRoot[e.Root] = append(c.byRoot[e.Root], e); e.Lost {
			c.unnamed = append(c.unnamed, e)
		} else {
			c.byName[e.Name] = e
		}
		return nil
	})
}

func (c *catalog) add(name, format string, changed time.Time) (*entry, error) {
	e := &entry{Root: rootOf(name), Format: format, Since: changed.UnixNano(), stream: rand.Text()}
	c.byRoot[e.Root] = append(c.byRoot[e.Root], e)
	return e, c.name(e, name)
}

// name records that the entry's stream is now the file of that name. One that had the name is kept, as it
// may turn up under another.
func (c *catalog) name(e *entry, name string) error {
	var writes plugs.Writes
	if other := c.byName[name]; other != nil && other != e {
		other.Lost, other.lostAt, c.unnamed = true, time.Now(), append(c.unnamed, other)
		writes.Set(c.key(other), other.record())
	}
	c.unlist(e)
	e.Rotated = e.Rotated || e.Name != "" && e.Name != name
	e.Name, e.Lost, c.byName[name] = name, false, e
	writes.Set(c.key(e), e.record())
	// No sync is needed: the next commit of any stream's progress comes later, and makes this safe too.
	return c.space.Apply(&writes, false)
}

func (c *catalog) save(e *entry) error {
	var writes plugs.Writes
	writes.Set(c.key(e), e.record())
	return c.space.Apply(&writes, false)
}

func (c *catalog) remove(e *entry) error {
	c.unlist(e)
	c.byRoot[e.Root] = slices.DeleteFunc(slices.Clone(c.byRoot[e.Root]), func(other *entry) bool { return other == e })
	var writes plugs.Writes
	writes.Delete(c.key(e))
	return c.space.Apply(&writes, false)
}

func (c *catalog) unlist(e *entry) {
	if c.byName[e.Name] == e {
		delete(c.byName, e.Name)
	} else if e.Lost {
		c.unnamed = slices.DeleteFunc(c.unnamed, func(other *entry) bool { return other == e })
	}
}

func (c *catalog) key(e *entry) []byte { return c.space.Key([]byte(e.stream)) }
