package engine

import (
	"github.com/pluglane/pluglane/connector"
	"github.com/pluglane/pluglane/exchange"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/internal/outbox"
	"github.com/pluglane/pluglane/kv"
	"github.com/pluglane/pluglane/plugs"
)

// finished is what some attempts did, on its way to a transaction.
type finished struct {
	results  []result
	counted  []counted
	spans    []layout.Span // of the counted jobs that have a progress
	outputs  []targetSegment
	cells    []*cell
	journals []journalEntries
	writes   kv.Writes // to backlogs
	scratch  []byte

	uncharged exchange.Load // the output and state that are not yet on the partition's budget
	heldBytes int           // of the cells and the counted results, which are on that budget until the commit
}

// A result is how a job ended.
type result struct {
	job     *job
	outcome plugs.Outcome
	details *connector.Result // nil if there is no more to say
}

// A targetSegment is some outputs that go to one target.
type targetSegment struct {
	to    *target
	inLog bool // once they are in a transaction; or else they are among the transaction's own outputs
	*outbox.Segment
}

// needsLog is true even for a transactional sink while an earlier one of its name has left output in the log, which
// must not be overtaken.
func (o targetSegment) needsLog() bool {
	return !o.to.transactional || o.to.sender != nil && !o.to.sender.isEmpty()
}

// journalEntries are those for one plugs.Journal.
type journalEntries struct {
	journal plugs.Journal
	entries []byte
}

func failed(j *job, failure *connector.Failure) result {
	return result{j, plugs.Failed, &connector.Result{Outcome: plugs.Failed, Failure: failure}}
}

// malformed fails a job that no plug has seen.
func malformed(j *job, stage string, err error) result {
	return failed(j, &connector.Failure{Err: err, Stage: stage, Attempts: 1, Cause: connector.Malformed})
}

var notRunDetails = &connector.Result{Outcome: plugs.Duplicate, Skipped: true}

// notRun ends a job that there was no need to run. It is not counted.
func notRun(j *job) result { return result{j, plugs.Duplicate, notRunDetails} }

func (r *result) isInBacklog() bool { return r.details != nil && r.details.Parked }

func (f *finished) charge(p *partition) {
	if f.uncharged != (exchange.Load{}) {
		p.undelivered.Add(f.uncharged)
		f.uncharged = exchange.Load{}
	}
}

func (f *finished) output(to *target, key []byte, message *plugs.Message) {
	at := len(f.outputs) - 1
	for at >= 0 && f.outputs[at].to != to {
		at--
	}
	if at < 0 || f.outputs[at].Full() {
		at, f.outputs = len(f.outputs), append(f.outputs, targetSegment{to: to, Segment: outbox.NewSegment(to.admitter)})
	}
	f.uncharged.Count++
	f.uncharged.Bytes += f.outputs[at].Add(key, message)
}

func (f *finished) addEntries(journal plugs.Journal, entries []byte) {
	for i := range f.journals {
		if n := &f.journals[i]; n.journal == journal {
			n.entries = append(n.entries, entries...)
			return
		}
	}
	f.journals = append(f.journals, journalEntries{journal, append([]byte(nil), entries...)})
}

func (f *finished) hold(bytes int) {
	f.heldBytes += bytes
	f.uncharged.Bytes += bytes
}

func (f *finished) resetResults() {
	clear(f.results)
	clear(f.counted)
	clear(f.outputs)
	f.results, f.counted, f.spans, f.outputs, f.heldBytes = f.results[:0], f.counted[:0], f.spans[:0], f.outputs[:0], 0
}

func (f *finished) reset() {
	f.resetResults()
	clear(f.cells)
	f.cells = f.cells[:0]
	f.writes.Reset()
	for i := range f.journals {
		f.journals[i].entries = f.journals[i].entries[:0]
	}
}
