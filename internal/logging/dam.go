package logging

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// Lines with the same text. Their attributes may differ.
	likeBurst, likePerSecond = 100, 1
	// All lines of one scope and level, as a guest can make each one different.
	scopeBurst, scopePerSecond = 10_000, 1_000

	summaryInterval = 5 * time.Second
	comparedBytes   = 200
)

// A dam holds back the lines of a flood, and says from time to time how many.
type dam struct {
	mu    sync.Mutex
	gates map[kind]*gate
	timer *time.Timer // set while there are gates
}

type kind struct {
	scope   string
	level   slog.Level
	text    string
	anyText bool
}

type gate struct {
	*rate.Limiter
	out  slog.Handler
	held int
}

func (g *gate) admits(now time.Time) bool {
	allowed := g.AllowN(now, 1)
	if !allowed {
		g.held++
	}
	return allowed
}

func (d *dam) admits(h *handler, record *slog.Record) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timer == nil {
		d.timer = time.AfterFunc(summaryInterval, d.flush)
	}
	now := time.Now()
	like := kind{scope: h.scope, level: record.Level, text: record.Message[:min(len(record.Message), comparedBytes)]}
	known := d.gates[like]
	if known != nil && !known.admits(now) {
		return false
	}
	all := kind{scope: h.scope, level: record.Level, anyText: true}
	if d.gates[all] == nil {
		d.gates[all] = &gate{Limiter: rate.NewLimiter(scopePerSecond, scopeBurst), out: h.Handler}
	}
	if !d.gates[all].admits(now) {
		return false
	}
	// Only a line that is written gets a gate, which bounds their number.
	if known == nil {
		like.text = strings.Clone(like.text)
		d.gates[like] = &gate{Limiter: rate.NewLimiter(likePerSecond, likeBurst), out: h.Handler}
		return d.gates[like].admits(now)
	}
	return true
}

// flush writes the counts, and forgets the gates that have come to rest.
func (d *dam) flush() {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	var flooded []kind
	for k, g := range d.gates {
		if g.held > 0 {
			flooded = append(flooded, k)
		}
	}
	slices.SortFunc(flooded, func(a, b kind) int { return cmp.Or(cmp.Compare(a.scope, b.scope), cmp.Compare(a.text, b.text)) })
	for _, k := range flooded {
		g, summary := d.gates[k], slog.NewRecord(now, k.level, "lines left out", 0)
		if summary.Add("count", g.held); !k.anyText {
			summary.Add("like", strings.ToValidUTF8(k.text, ""))
		}
		g.held = 0
		_ = g.out.Handle(context.Background(), summary) // there is nowhere left to report to
	}
	maps.DeleteFunc(d.gates, func(_ kind, g *gate) bool { return g.TokensAt(now) >= float64(g.Burst()) })
	switch {
	case len(d.gates) > 0:
		d.timer.Reset(summaryInterval)
	case d.timer != nil:
		d.timer.Stop()
		d.timer = nil
	}
}
