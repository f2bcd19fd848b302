// Package logging makes the host's log.
package logging

import (
	"io"
	"log/slog"
)

// New returns a logger that writes text or JSON, and a function that writes whatever it still holds back.
func New(w io.Writer, format string, level slog.Leveler) (logger *slog.Logger, flush func()) {
	options := &slog.HandlerOptions{Level: level}
	if format == "json" {
		return slog.New(slog.NewJSONHandler(w, options)), func() {}
	}
	return slog.New(slog.NewTextHandler(w, options)), func() {}
}
