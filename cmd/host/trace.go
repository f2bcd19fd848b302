package main

import (
	"fmt"
	"io"

	"github.com/pluglane/pluglane/internal/engine"
	"github.com/pluglane/pluglane/internal/jsonscan"
	"github.com/pluglane/pluglane/plugs"
)

// tracer writes a line for each message after each stage. All that came from a message is quoted.
func tracer(out io.Writer) func(engine.Step) {
	return func(step engine.Step) {
		prefix := fmt.Sprintf("trace %s key=%q attempt=%d %s.%s", step.Route, step.Key, step.Attempt, step.Stage.List, step.Stage.Name)
		var text []byte
		for i := range step.Emitted {
			text = fmt.Appendf(text, "%s emit %s\n", prefix, jsonscan.OneLine(step.Emitted[i].AppendEnvelope(nil)))
		}
		text = fmt.Appendf(text, "%s %s", prefix, step.Verdict)
		if step.Verdict == plugs.Pass {
			text = fmt.Appendf(text, " %s", jsonscan.OneLine(step.Message.AppendEnvelope(nil)))
		} else if step.Reason != nil {
			text = fmt.Appendf(text, " %q", step.Reason)
		}
		_, _ = out.Write(append(text, '\n')) // a trace that cannot be written must not stop the run
	}
}
