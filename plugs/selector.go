package plugs

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/agnivade/levenshtein"
)

// ErrUnknownSelector is wrapped by the error for a selector that names no part of a message.
var ErrUnknownSelector = errors.New("unknown selector")

// ErrKeySelector is the error for the selector "key" where it is not known, or would be changed.
var ErrKeySelector = errors.New(`"key" is the route's key, which plugs after prepare can read and none can change; for a member, write "body.key"`)

// A Selector names a part of a message. The zero Selector names nothing.
type Selector struct {
	Kind Kind
	name []byte // a path, a header's name, or an attribute's whole selector
}

// ParseSelector reads a selector without allocating. The result points into text.
func ParseSelector(text []byte) (Selector, error) {
	if member, is := MemberSelector(text); is {
		return member, nil
	}
	head, name, dotted := bytes.Cut(text, []byte{'.'})
	if !dotted {
		if string(head) == "body" {
			return Selector{Kind: KindBody}, nil
		}
		if string(head) == "json" {
			return Selector{Kind: KindMemberJSON}, nil
		}
		if string(head) == "key" {
			return Selector{Kind: KindKey}, nil
		}
		if string(head) == "late" {
			return Selector{KindAttribute, text}, nil
		}
		if field, ok := FieldNamed(string(head)); ok {
			return Selector{Kind: field}, nil
		}
	} else if len(name) > 0 {
		switch string(head) {
		case "header":
			return Selector{KindHeader, name}, nil
		case "query", "path", "broker":
			return Selector{KindAttribute, text}, nil
		}
	}
	return Selector{}, fmt.Errorf("%w %.80q; write body, body.MEMBER, json.MEMBER, header.NAME or a field (%s)",
		ErrUnknownSelector, string(text), strings.Join(fieldNames, ", "))
}

// MemberSelector is the part of ParseSelector for body.PATH and json.PATH, which most selectors are.
func MemberSelector(text []byte) (_ Selector, is bool) {
	const head = len("body.")
	if len(text) > head && string(text[:head]) == "body." {
		return Selector{KindMemberText, text[head:]}, true
	} else if len(text) > head && string(text[:head]) == "json." {
		return Selector{KindMemberJSON, text[head:]}, true
	}
	return Selector{}, false
}

// MustSelector is ParseSelector for a selector written in the program; it panics on a wrong one.
func MustSelector(text string) Selector {
	selector, err := ParseSelector([]byte(text))
	if err != nil {
		panic(err)
	}
	return selector
}

// UnmarshalText reads a selector that a person wrote, so it also refuses one that is likely a mistake.
func (s *Selector) UnmarshalText(text []byte) (err error) {
	if *s, err = ParseSelector(bytes.Clone(text)); err != nil {
		if guess := nearestSelector(string(text)); guess != "" {
			return fmt.Errorf("%w %.80q; did you mean %.90q?", ErrUnknownSelector, text, guess)
		}
	} else if (s.Kind == KindMemberText || s.Kind == KindMemberJSON) && otherLanguage.Match(text) {
		return fmt.Errorf(`%.80q: a selector has no wildcards, and names an element as in body.items.0; `+
			`for a * or a [ that is part of a name, write \* or \[`, text)
	}
	return err
}

// otherLanguage finds the paths of jq and JSONPath, which would select nothing and say nothing.
var otherLanguage = regexp.MustCompile(`\.\*(\.|$)|[^\\]\[(\d*|\*)\](\.|\[|$)`)

// nearestSelector mends a misspelt start, and takes anything else for a path that lacks its "body.".
func nearestSelector(text string) string {
	head, name, dotted := strings.Cut(text, ".")
	heads := []string{"body", "json", "header", "query", "path", "broker"}
	if !dotted {
		heads = fieldNames
	}
	for _, known := range heads {
		if levenshtein.ComputeDistance(strings.ToLower(head), known) <= max(1, len(known)/4) && (!dotted || name != "") {
			return known + text[len(head):]
		}
	}
	if path := strings.TrimLeft(text, "$."); path != "" && !strings.HasSuffix(path, ".") {
		return "body." + path
	}
	return ""
}

// IsZero reports whether the selector names nothing.
func (s Selector) IsZero() bool { return s.Kind == 0 }

func (s Selector) String() string {
	switch s.Kind {
	case 0, KindAttribute:
		return string(s.name)
	case KindBody:
		return "body"
	case KindKey:
		return "key"
	case KindMemberText:
		return "body." + string(s.name)
	case KindMemberJSON:
		if s.name == nil {
			return "json"
		}
		return "json." + string(s.name)
	case KindHeader:
		return "header." + string(s.name)
	}
	return s.Kind.FieldName()
}
