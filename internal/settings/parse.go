package settings

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"

	"github.com/BurntSushi/toml"
)

const (
	maxFileSize = 16 << 20
	// maxNesting is checked beforehand, as the parser has no limit. Brackets in strings count, so it is high.
	maxNesting = 2000
)

// Open parses a TOML file, and returns its content with a Binder for it.
func Open(file string) (map[string]any, *Binder, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, nil, err
	}
	return Parse(file, text)
}

// Parse is Open for the text of a file.
func Parse(file string, text []byte) (map[string]any, *Binder, error) {
	dir, err := filepath.Abs(filepath.Dir(file))
	if err != nil {
		return nil, nil, err
	}
	binder := &Binder{Dir: dir, Problems: Problems{File: file}}
	var content map[string]any
	var syntax toml.ParseError
	switch {
	case len(text) > maxFileSize:
		binder.Addf("", "the file is larger than the limit of %d MiB for TOML", maxFileSize>>20)
	case bytes.IndexByte(text[:min(len(text), 8)], 0) >= 0:
		binder.Addf("", "the file is UTF-16 or not text; save it as UTF-8")
	case bytes.Contains(text, []byte{'\r'}) && !bytes.Contains(text, []byte{'\n'}):
		binder.Addf("", "its lines end in CR alone; save it with LF or CRLF")
	case nesting(text) > maxNesting:
		binder.Addf("", "brackets are nested deeper than the limit of %d", maxNesting)
	default:
		// The position, and not the library's excerpt, as the line may hold a secret.
		if err := toml.Unmarshal(text, &content); errors.As(err, &syntax) {
			binder.Addf("", "line %d, column %d: %s", syntax.Position.Line, syntax.Position.Col, syntax.Message)
		} else if err != nil {
			binder.Addf("", "%v", err)
		}
	}
	return content, binder, binder.Err()
}

func nesting(text []byte) (deepest int) {
	depth := 0
	for _, c := range text {
		switch c {
		case '[', '{':
			depth++
			deepest = max(deepest, depth)
		case ']', '}':
			depth = max(0, depth-1)
		}
	}
	return deepest
}
