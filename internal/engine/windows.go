package engine

import (
	"fmt"

	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/plugs"
	"github.com/pluglane/pluglane/plugs/builtin/window"
)

func (r *route) windowSpace(name string) plugs.Space {
	return r.space.Rows(layout.Window).Within(plugs.AppendSized(nil, []byte(name)))
}

func (r *route) openWindow(name string) (*window.Window, error) {
	opened, err := window.Open(r.windowSpace(name), r.clock.Now(), r.host.simulated)
	if err != nil {
		return nil, fmt.Errorf("route %s: reading the marks of dedup: %w", r.name, err)
	}
	return opened, nil
}

func (r *route) storedWindows() (map[string]*window.Window, error) {
	windows, rows := map[string]*window.Window{}, r.space.Rows(layout.Window)
	for from := rows.Prefix; ; {
		key, err := rows.First(from)
		name, _ := plugs.CutSized(key)
		if err != nil || name == nil {
			return windows, err
		}
		if windows[string(name)], err = r.openWindow(string(name)); err != nil {
			return nil, err
		}
		from = r.windowSpace(string(name)).End()
	}
}
