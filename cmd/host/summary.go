package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/pluglane/pluglane/internal/engine"
	"github.com/pluglane/pluglane/plugs"
)

// conclude writes the summary, and returns the error that decides the exit status.
func (r *runner) conclude(failure error, signalled bool, took time.Duration) error {
	statuses := r.host.Status()
	sum := total(statuses)
	file := r.host.Plan().File
	if file.Finite() {
		r.warnOfSurprises(statuses, signalled, took)
	}
	for _, s := range statuses {
		switch {
		case r.quiet:
		case file.Host.LogFormat == "json":
			attrs := []any{"route", s.Route.Name, "read", s.Counts.Read, "refused", s.Counts.Refused, "took", took}
			for outcome, count := range s.Counts.Outcomes {
				attrs = append(attrs, plugs.Outcome(outcome).String(), count)
			}
			r.options.Logger.Info("finished", attrs...)
		default:
			fmt.Fprintf(r.console, "%s: %s\n", s.Route.Name, describeCounts(s.Counts, took))
		}
	}
	switch {
	case failure != nil:
		return fault{failure}
	case file.Finite() && !signalled && sum.Outcomes[plugs.Failed]+sum.Refused > 0:
		return fault{errReported}
	}
	return nil
}

func total(statuses []engine.RouteStatus) (sum engine.Counts) {
	for _, s := range statuses {
		sum.Read, sum.Refused = sum.Read+s.Counts.Read, sum.Refused+s.Counts.Refused
		for outcome, count := range s.Counts.Outcomes {
			sum.Outcomes[outcome] += count
		}
	}
	return sum
}

func describeCounts(counts engine.Counts, took time.Duration) string {
	text := fmt.Appendf(nil, "read %d", counts.Read)
	for outcome, count := range counts.Outcomes {
		if outcome != int(plugs.Left) || count > 0 {
			text = fmt.Appendf(text, ", %s %d", plugs.Outcome(outcome), count)
		}
	}
	if counts.Refused > 0 {
		text = fmt.Appendf(text, ", refused by a sink %d", counts.Refused)
	}
	rate := float64(counts.Read) / max(took, time.Microsecond).Seconds()
	return fmt.Sprintf("%s in %.3fs (%s/s)", text, took.Seconds(), humanize.Comma(int64(rate)))
}
