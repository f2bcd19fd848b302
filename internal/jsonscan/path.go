package jsonscan

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Doc is a document that passed Check, with the index that Check returned, or nil.
//
// A path is member names and array positions joined by dots; a backslash before one of `.\*[`
// makes it part of a name. A path through a repeated name is an error, as parsers disagree on which one counts.
type Doc struct {
	Text  []byte
	Index []Member
}

// Get returns the JSON at path, or nil if there is none.
func (d *Doc) Get(path []byte) ([]byte, error) {
	// Most paths are one name of an indexed object.
	if name, rest := cutPath(path); rest == nil && d.Index != nil && d.Text[0] == '{' {
		if found := findName(d.Text, d.Index, name); found.matches == 1 {
			return d.Text[found.start:found.end:found.end], nil
		}
	}
	var at place
	if err := d.walk(path, &at); err != nil || !at.found {
		return nil, err
	}
	return d.Text[at.start:at.end:at.end], nil
}

// Set appends to dst the document with value, which must be JSON, at path. It creates missing
// members, and the position just past an array's end adds an element.
func (d *Doc) Set(dst, path, value []byte) ([]byte, error) {
	var at place
	if err := d.walk(path, &at); err != nil {
		return nil, err
	}
	if at.found {
		return append(append(append(dst, d.Text[:at.start]...), value...), d.Text[at.end:]...), nil
	}
	name, rest := cutPath(at.missing)
	opener, closer := d.Text[at.start], at.end-1
	switch {
	case opener == '[' && position(name) != at.siblings:
		return nil, fmt.Errorf("cannot set %q in an array of %d elements", name, at.siblings)
	case opener != '[' && opener != '{':
		return nil, fmt.Errorf("cannot set %q in a value that is neither an object nor an array", name)
	}
	dst = append(dst, d.Text[:closer]...)
	if at.siblings > 0 {
		dst = append(dst, ',')
	}
	var err error
	opened := 0
	for named := opener == '{'; ; named = true {
		if named {
			if dst, err = AppendQuoted(dst, name); err != nil {
				return nil, err
			}
			dst = append(dst, ':')
		}
		if rest == nil {
			break
		}
		dst = append(dst, '{')
		opened++
		name, rest = cutPath(rest)
	}
	dst = append(dst, value...)
	for range opened {
		dst = append(dst, '}')
	}
	return append(dst, d.Text[closer:]...), nil
}

// Delete appends to dst the document without the member at path.
func (d *Doc) Delete(dst, path []byte) ([]byte, error) {
	var at place
	if err := d.walk(path, &at); err != nil || !at.found {
		return append(dst, d.Text...), err
	}
	from, to := at.nameStart, at.end
	if next := skipSpace(d.Text, to); d.Text[next] == ',' {
		to = skipSpace(d.Text, next+1)
	} else if at.siblings > 1 {
		from = bytes.LastIndexByte(d.Text[:from], ',')
	}
	return append(append(dst, d.Text[:from]...), d.Text[to:]...), nil
}

// Members yields the name, as a JSON string, and the value of each member of a checked object.
func Members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		more := true
		s := scanner{doc: object, visit: func(m Member) {
			more = more && yield(m.quotedName(object), object[m.start:m.end:m.end])
		}}
		s.value(skipSpace(object, 0), 0)
	}
}

// Text returns the content of a JSON string, and any other JSON value as it is written.
func Text(value []byte) ([]byte, error) {
	if value[0] != '"' {
		return value, nil
	}
	if end := len(value) - 1; bytes.IndexByte(value, '\\') < 0 {
		return value[1:end:end], nil
	}
	text, err := jsontext.AppendUnquote(make([]byte, 0, len(value)), value)
	if err != nil {
		return nil, errors.New("the string holds half of a surrogate pair, which is not text")
	}
	return text, nil
}

// AppendQuoted appends text as a JSON string.
func AppendQuoted(dst, text []byte) ([]byte, error) {
	// For a short name the library's call costs more than the rest of setting a member.
	if len(text) <= 16 && !slices.ContainsFunc(text, func(c byte) bool { return c < '#' || c > '~' || c == '\\' }) {
		return append(append(append(dst, '"'), text...), '"'), nil
	}
	dst, err := jsontext.AppendQuote(dst, text)
	if err != nil {
		return nil, errors.New("a JSON string must be UTF-8 text")
	}
	return dst, nil
}

// OneLine compacts valid JSON in place if it holds a line break.
func OneLine(doc jsontext.Value) []byte {
	if bytes.IndexByte(doc, '\n') >= 0 || bytes.IndexByte(doc, '\r') >= 0 {
		_ = doc.Compact() // it fails only on what is not JSON
	}
	return doc
}

// A place is where a path leads: to a member, or else to the last value on the way that exists.
type place struct {
	found                 bool
	nameStart, start, end int
	siblings              int    // members of the container that was searched last
	missing               []byte // the part of the path that does not exist
}

func (d *Doc) walk(path []byte, at *place) error {
	at.start = skipSpace(d.Text, 0)
	at.end = at.start + len(Trim(d.Text))
	for base, index := 0, d.Index; ; base, index = at.start, nil {
		name, rest := cutPath(path)
		var found finding
		switch container := d.Text[base:at.end]; d.Text[at.start] {
		case '{':
			found = findName(container, index, name)
		case '[':
			found = findPosition(container, index, position(name))
		}
		if at.siblings = found.members; found.matches > 1 {
			return fmt.Errorf("the member %q is repeated", name)
		} else if found.matches == 0 {
			at.missing = path
			return nil
		}
		at.nameStart, at.start, at.end = base+int(found.nameStart), base+int(found.start), base+int(found.end)
		if path = rest; rest == nil {
			at.found = true
			return nil
		}
	}
}

// A finding is what a search of one container found.
type finding struct {
	Member
	members, matches int
}

func findName(object []byte, index []Member, name []byte) (found finding) {
	if index == nil {
		return find(object, func(m Member, _ int) bool { return m.isNamed(object, name) })
	}
	found.members = len(index)
	for index = skipOthers(index, len(name)); len(index) > 0; index = skipOthers(index[1:], len(name)) {
		if index[0].isNamed(object, name) {
			found.Member = index[0]
			found.matches++
		}
	}
	return found
}

// skipOthers drops the first members while their names cannot have that length. With no call in it, it is a quick loop.
func skipOthers(index []Member, length int) []Member {
	for i := range index {
		if other := int(index[i].nameLength); other == length || other < 0 {
			return index[i:]
		}
	}
	return nil
}

func findPosition(array []byte, index []Member, position int) finding {
	switch {
	case index == nil:
		return find(array, func(_ Member, at int) bool { return at == position })
	case position < 0 || position >= len(index):
		return finding{members: len(index)}
	}
	return finding{index[position], len(index), 1}
}

// find searches a container that has no index.
func find(container []byte, matches func(m Member, position int) bool) (found finding) {
	s := scanner{doc: container, visit: func(m Member) {
		if matches(m, found.members) {
			found.Member = m
			found.matches++
		}
		found.members++
	}}
	s.value(skipSpace(container, 0), 0)
	return found
}

func (m *Member) isNamed(object, name []byte) bool {
	if m.nameLength >= 0 {
		return string(object[m.nameStart+1:][:m.nameLength]) == string(name)
	}
	text, err := Text(m.quotedName(object))
	return err == nil && bytes.Equal(text, name)
}

var unescaper = strings.NewReplacer(`\.`, `.`, `\\`, `\`, `\*`, `*`, `\[`, `[`)

// cutPath returns the first name of a path, and the rest, which is nil after the last name.
func cutPath(path []byte) (name, rest []byte) {
	plain := 0
	for plain < len(path) && path[plain] != '.' && path[plain] != '\\' {
		plain++
	}
	if plain == len(path) {
		return path, nil
	}
	return cutLongPath(path)
}

func cutLongPath(path []byte) (name, rest []byte) {
	name, escapes := path, false
	for i := 0; i < len(path); i++ {
		if path[i] == '.' {
			name, rest = path[:i], path[i+1:]
			break
		}
		if path[i] == '\\' && i+1 < len(path) && strings.IndexByte(`.\*[`, path[i+1]) >= 0 {
			escapes = true
			i++
		}
	}
	if escapes {
		name = []byte(unescaper.Replace(string(name)))
	}
	return name, rest
}

func position(name []byte) int {
	n, err := strconv.ParseUint(string(name), 10, 31)
	if err != nil {
		return -1
	}
	return int(n)
}
