package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pluglane/pluglane/internal/settings"
	"github.com/pluglane/pluglane/plugs/builtin"
)

// A Use is an entry of a plug list: the name of a built-in, a module or a pipeline, or a table with `use`.
type Use struct{ choice }

// BindSettings reads the entry.
func (u *Use) BindSettings(b *settings.Binder, path string, value any) {
	u.bind(b, path, value, "use", `{ use = "dedup", ttl = "1h" }`)
}

// A Stage is one plug at its place in a route.
type Stage struct {
	Name    string          // of the module or the built-in
	List    string          // prepare, incoming, handler or outgoing
	Builtin builtin.Options // nil for a module
	// Window names the marks of a dedup stage in the store. It stays the same while other sorts of stage
	// are added or removed.
	Window string
}

func (s Stage) dedups() bool { return s.Window != "" }

// Verifies reports whether the stage checks signatures.
func (s Stage) Verifies() bool { return s.Builtin != nil && s.Name == "verify_hmac" }

// nameWindows names the dedup stages of one list: LIST:BY, or LIST.2of3:BY among several with the same by.
// Adding or removing such a twin renames them all, so that none takes over another's marks unnoticed.
func nameWindows(stages []Stage) {
	twins := map[string][]*Stage{}
	for i := range stages {
		if dedup, ok := stages[i].Builtin.(*builtin.Dedup); ok {
			twins[dedup.By.String()] = append(twins[dedup.By.String()], &stages[i])
		}
	}
	for by, alike := range twins {
		for i, stage := range alike {
			if stage.Window = stage.List + ":" + by; len(alike) > 1 {
				stage.Window = fmt.Sprintf("%s.%dof%d:%s", stage.List, i+1, len(alike), by)
			}
		}
	}
}

// mostStages stops pipelines that name each other many times over from growing without bound.
const mostStages = 1000

func (l *loader) resolveStages(route *Route) {
	list := func(name string, uses []Use) []Stage {
		stages := l.expand(uses)
		for i := range stages {
			stages[i].List = name
		}
		nameWindows(stages)
		return stages
	}
	route.Preparation = list("prepare", route.Prepare)
	if slices.ContainsFunc(route.Preparation, Stage.dedups) {
		l.Addf(route.path()+".prepare", "holds dedup, which marks an id only once its message was handled; move it to incoming")
	}
	route.Stages = list("incoming", route.Incoming)
	if route.Handler != "" {
		if l.file.Modules[route.Handler] == nil {
			l.Addf(route.path()+".handler", "there is no module %q; %s", route.Handler, settings.Suggest(route.Handler, sortedKeys(l.file.Modules)))
		}
		route.Stages = append(route.Stages, Stage{Name: route.Handler, List: "handler"})
	}
	route.Stages = append(route.Stages, list("outgoing", route.Outgoing)...)
}

func (l *loader) expand(uses []Use) (stages []Stage) {
	for _, use := range uses {
		if stages = append(stages, l.resolve(use)...); len(stages) > mostStages {
			l.Addf(use.path, "makes the list longer than the limit of %d stages", mostStages)
			return nil
		}
	}
	return stages
}

func (l *loader) resolve(use Use) []Stage {
	if use.name == "" {
		return nil
	}
	kind := slices.IndexFunc(builtin.Kinds, func(k builtin.Kind) bool { return k.Name == use.name })
	_, isPipeline := l.file.Pipelines[use.name]
	// Within a pipeline that shadows a built-in, the name still means the built-in.
	isPipeline = isPipeline && (kind < 0 || !slices.Contains(l.expanding, use.name))
	switch {
	case l.file.Modules[use.name] != nil:
		l.refuseOptions(use, fmt.Sprintf("a module takes its settings in [%s]", settings.Join("module", use.name)))
		return []Stage{{Name: use.name}}
	case isPipeline:
		l.refuseOptions(use, "a pipeline takes no options")
		return l.pipeline(use.name, use.path)
	case kind >= 0:
		options := builtin.Kinds[kind].Options()
		l.Bind(use.path, use.rest, options)
		return []Stage{{Name: use.name, Builtin: options}}
	}
	known := append(sortedKeys(l.file.Modules), sortedKeys(l.file.Pipelines)...)
	for _, kind := range builtin.Kinds {
		known = append(known, kind.Name)
	}
	l.Addf(use.path, "there is no built-in, module or pipeline %q; %s", use.name, settings.Suggest(use.name, known))
	return nil
}

func (l *loader) refuseOptions(use Use, why string) {
	for _, key := range sortedKeys(use.rest) {
		l.Addf(settings.Join(use.path, key), "unknown key; %s", why)
	}
}

func (l *loader) pipeline(name, usedAt string) []Stage {
	if at := slices.Index(l.expanding, name); at >= 0 {
		l.Addf(usedAt, "the pipelines form a cycle: %s → %s", strings.Join(l.expanding[at:], " → "), name)
		return nil
	}
	if _, done := l.expanded[name]; !done {
		l.expanding = append(l.expanding, name)
		l.expanded[name] = l.expand(l.file.Pipelines[name])
		l.expanding = l.expanding[:len(l.expanding)-1]
	}
	return l.expanded[name]
}
