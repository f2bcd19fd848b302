// Package jsonscan checks JSON and finds members in it without decoding anything, so numbers and
// member order stay as they came.
//
// One pass both checks a document and notes where its top-level members are. The key, the id and
// most selectors are then answered without reading the document again.
package jsonscan

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"unicode/utf8"
)

// MaxDepth is the deepest nesting of arrays and objects that is accepted.
const MaxDepth = 1000

// ErrTooDeep reports a document nested beyond MaxDepth.
var ErrTooDeep = fmt.Errorf("JSON is nested deeper than the limit of %d levels", MaxDepth)

// ErrTruncated is wrapped by the error for text that more text could have made JSON.
var ErrTruncated = errors.New("not JSON: it ends too soon")

// Member locates one member of an object, or one element of an array, by byte offsets.
type Member struct {
	nameStart  uint32 // at the quote; the same as start for an array element
	nameLength int32  // within the quotes; negative if the name holds a backslash
	start, end uint32
}

// Size is the length of the member's value.
func (m Member) Size() int { return int(m.end - m.start) }

// quotedName returns the member's name as a JSON string.
func (m Member) quotedName(doc []byte) []byte {
	return doc[m.nameStart:][:max(m.nameLength, -m.nameLength)+2]
}

// Check reports whether doc is exactly one JSON value in UTF-8. It appends the top-level members to
// index without growing it, and returns nil if they do not all fit.
func Check(doc []byte, index []Member) ([]Member, error) {
	if uint64(len(doc)) > math.MaxInt32 {
		return nil, errors.New("JSON is larger than 2 GiB")
	}
	s := scanner{doc: doc, index: index}
	end := s.value(skipSpace(doc, 0), 0)
	if end >= 0 {
		if end = skipSpace(doc, end); end == len(doc) {
			return s.index, nil
		}
		end = ^end
	}
	return nil, s.fault(^end)
}

// Trim returns doc without the white space that JSON allows around a value.
func Trim(doc []byte) []byte {
	doc = doc[skipSpace(doc, 0):]
	for len(doc) > 0 && isSpace(doc[len(doc)-1]) {
		doc = doc[:len(doc)-1]
	}
	return doc
}

// A scanner's methods take the offset at which something starts and return the offset after it. On a
// fault they return the complement of its offset, which is negative.
type scanner struct {
	doc     []byte
	index   []Member
	visit   func(Member) // if set, takes the top-level members in place of index
	escaped bool
	tooDeep bool
}

func (s *scanner) value(at, depth int) int {
	if at >= len(s.doc) {
		return ^at
	}
	switch s.doc[at] {
	case '"':
		return s.text(at + 1)
	case '{':
		return s.container(at, depth, '}')
	case '[':
		return s.container(at, depth, ']')
	case 't':
		return s.literal(at, "true")
	case 'f':
		return s.literal(at, "false")
	case 'n':
		return s.literal(at, "null")
	}
	return s.number(at)
}

func (s *scanner) container(at, depth int, closer byte) int {
	if depth == MaxDepth {
		s.tooDeep = true
		return ^at
	}
	doc := s.doc
	if at = skipSpace(doc, at+1); holds(doc, at, closer) {
		return at + 1
	}
	for {
		nameStart, nameLength := at, 0
		if closer == '}' {
			if !holds(doc, at, '"') {
				return ^at
			}
			nameEnd := skipPlain(doc, at+1) + 1
			if nameLength = nameEnd - at - 2; !holds(doc, nameEnd-1, '"') {
				s.escaped = false
				if nameEnd = s.text(nameEnd - 1); nameEnd < 0 {
					return nameEnd
				}
				if nameLength = nameEnd - at - 2; s.escaped {
					nameLength = -nameLength
				}
			}
			if at = nameEnd; !holds(doc, at, ':') {
				if at = skipSpace(doc, at); !holds(doc, at, ':') {
					return ^at
				}
			}
			at = skipSpace(doc, at+1)
		}
		var end int
		if !holds(doc, at, '"') {
			end = s.value(at, depth+1)
		} else if end = skipPlain(doc, at+1) + 1; !holds(doc, end-1, '"') {
			end = s.text(end - 1)
		}
		if end < 0 {
			return end
		}
		if depth == 0 {
			member := Member{uint32(nameStart), int32(nameLength), uint32(at), uint32(end)}
			if count := len(s.index); count < cap(s.index) {
				s.index = s.index[:count+1]
				s.index[count] = member
			} else if s.index = nil; s.visit != nil {
				s.visit(member)
			}
		}
		if at = end; !holds(doc, at, ',') {
			if at = skipSpace(doc, at); !holds(doc, at, ',') {
				break
			}
		}
		at = skipSpace(doc, at+1)
	}
	if !holds(doc, at, closer) {
		return ^at
	}
	return at + 1
}

// skipPlain goes through a string eight bytes at a time, up to a quote, a backslash, a control byte, one beyond
// ASCII, or the document's last few bytes. It is small enough to be inlined.
func skipPlain(doc []byte, at int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; at+8 <= len(doc); at += 8 {
		word := binary.LittleEndian.Uint64(doc[at : at+8])
		// Flipping a bit puts the quote just above the control bytes. A byte beyond ASCII stays high in one of the two.
		if special := ((word ^ 2*ones - '!'*ones) | (word ^ '\\'*ones - ones)) & highs; special != 0 {
			return at + bits.TrailingZeros64(special)>>3
		}
	}
	return at
}

// text takes an offset within a string.
func (s *scanner) text(at int) int {
	for doc := s.doc; ; {
		at = skipPlain(doc, at)
		if at >= len(doc) {
			return ^at
		}
		switch c := doc[at]; {
		case c == '"':
			return at + 1
		case c == '\\':
			if at = s.escape(at); at < 0 {
				return at
			}
		case c < ' ':
			return ^at
		case c < utf8.RuneSelf:
			at++
		default:
			_, size := utf8.DecodeRune(doc[at:])
			if size == 1 {
				return ^at
			}
			at += size
		}
	}
}

func (s *scanner) escape(at int) int {
	s.escaped = true
	if at++; at >= len(s.doc) {
		return ^at
	}
	switch s.doc[at] {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return at + 1
	case 'u':
		for range 4 {
			if at++; at >= len(s.doc) || s.doc[at]-'0' > 9 && s.doc[at]|0x20-'a' > 5 {
				return ^at
			}
		}
		return at + 1
	}
	return ^at
}

func (s *scanner) literal(at int, word string) int {
	for i := range len(word) {
		if !holds(s.doc, at+i, word[i]) {
			return ^(at + i)
		}
	}
	return at + len(word)
}

func (s *scanner) number(at int) int {
	doc := s.doc
	if holds(doc, at, '-') {
		at++
	}
	if holds(doc, at, '0') {
		at++
	} else if at = digits(doc, at); at < 0 {
		return at
	}
	if holds(doc, at, '.') {
		if at = digits(doc, at+1); at < 0 {
			return at
		}
	}
	if at < len(doc) && doc[at]|0x20 == 'e' {
		if at++; holds(doc, at, '+') || holds(doc, at, '-') {
			at++
		}
		return digits(doc, at)
	}
	return at
}

func (s *scanner) fault(at int) error {
	if s.tooDeep {
		return ErrTooDeep
	}
	if at >= len(s.doc) {
		return fmt.Errorf("%w, after %d bytes", ErrTruncated, len(s.doc))
	}
	char, size := utf8.DecodeRune(s.doc[at:])
	if char == utf8.RuneError && size == 1 {
		return fmt.Errorf("not JSON: byte %d (0x%02x) is not UTF-8", at+1, s.doc[at])
	}
	return fmt.Errorf("not JSON: unexpected %q at byte %d", char, at+1)
}

func digits(doc []byte, at int) int {
	start := at
	for at < len(doc) && doc[at]-'0' <= 9 {
		at++
	}
	if at == start {
		return ^at
	}
	return at
}

func holds(doc []byte, at int, c byte) bool { return uint(at) < uint(len(doc)) && doc[at] == c }

func isSpace(c byte) bool { return c <= ' ' && (c == ' ' || c == '\n' || c == '\r' || c == '\t') }

func skipSpace(doc []byte, at int) int {
	for uint(at) < uint(len(doc)) && isSpace(doc[at]) {
		at++
	}
	return at
}
