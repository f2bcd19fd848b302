package settings

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Problems is everything that is wrong with a file, one fault a line.
type Problems struct {
	File  string
	Lines []string
}

func (p *Problems) Error() string {
	prefix := ""
	if p.File != "" {
		prefix = p.File + ": "
	}
	return prefix + strings.Join(p.Lines, "\n"+prefix)
}

// Addf records a fault at a path such as route.payments.incoming[1].ttl.
func (p *Problems) Addf(path, format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	if path != "" {
		line = path + ": " + line
	}
	if !slices.Contains(p.Lines, line) {
		p.Lines = append(p.Lines, line)
	}
}

// Err returns the problems, or nil if there are none.
func (p *Problems) Err() error {
	if len(p.Lines) == 0 {
		return nil
	}
	return p
}

var bareKey = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// Join returns the path of a key within a table.
func Join(path, key string) string {
	if !bareKey.MatchString(key) {
		key = strconv.Quote(key)
	}
	if path == "" {
		return key
	}
	return path + "." + key
}

// Suggest ends the error for a name that is not among the known ones.
func Suggest(name string, known []string) string {
	if len(known) == 0 {
		return "there are none"
	}
	known = slices.Sorted(slices.Values(known))
	distance := func(candidate string) int {
		return levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate))
	}
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) <= max(2, len(nearest)/3) {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return fmt.Sprintf("the nearest is %q, of: %s", nearest, strings.Join(known, ", "))
}
