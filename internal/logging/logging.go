// Package logging makes the host's log, in which a flood of like lines is counted instead of written.
package logging

import (
	"context"
	"fmt"
	"io"
	"log/slog"
)

// New returns a logger that writes text or JSON, and a function that writes whatever it still holds back.
func New(w io.Writer, format string, level slog.Leveler) (logger *slog.Logger, flush func()) {
	options := &slog.HandlerOptions{Level: level}
	var out slog.Handler = slog.NewTextHandler(w, options)
	if format == "json" {
		out = slog.NewJSONHandler(w, options)
	}
	d := &dam{gates: map[kind]*gate{}}
	return slog.New(&handler{Handler: out, dam: d}), d.flush
}

type handler struct {
	slog.Handler
	dam   *dam
	scope string // the route and the stage, and whatever else every line of this logger has
}

func (h *handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &handler{h.Handler.WithAttrs(attrs), h.dam, h.scope + fmt.Sprint(attrs)}
}

func (h *handler) WithGroup(name string) slog.Handler {
	return &handler{h.Handler.WithGroup(name), h.dam, h.scope + name}
}

func (h *handler) Handle(ctx context.Context, record slog.Record) error {
	// The `log` plug is asked for a line for each message. A guest can write that word, but no attributes.
	wanted := record.Message == "message" && record.NumAttrs() > 0
	if wanted || h.dam.admits(h, &record) {
		return h.Handler.Handle(ctx, record)
	}
	return nil
}
