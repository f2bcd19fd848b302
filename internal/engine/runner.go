package engine

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"time"

	"github.com/pluglane/pluglane/connector"
	"github.com/pluglane/pluglane/dedup"
	"github.com/pluglane/pluglane/internal/commit"
	"github.com/pluglane/pluglane/plugs"
)

// A runner runs a list of stages on one job after another, for as long as its lane or preparer lasts. It is the
// plugs.Attempt that they see. All that they do stays in here until it is committed or aborted.
type runner struct {
	partition *partition
	lane      int
	buffer    *commit.Buffer[finished] // nil in prepare
	open      *finished                // the buffer's, while it is open
	state     *stateCache              // nil in prepare

	program  *program
	stages   []stage
	plugs    []plugs.Plug
	claimers []*dedup.Claimer // of the stages that dedup
	sampler  sampler

	arena       *plugs.Arena // scratch, or in prepare perhaps that of the batch
	scratch     plugs.Arena
	messages    []plugs.Message // on their way into the present stage, or out of the last
	passed      []plugs.Message // on their way out of the present stage
	effects     []plugs.Effect
	seed        []byte   // of derived ids
	hostRetries *retries // nil unless the host is in trouble
	attempt
}

// An attempt is one run of the stages on one job: the part of a runner that starts afresh each time.
type attempt struct {
	job          *job
	number       int
	now          time.Time
	stage        *stage
	stageName    string
	position     int    // of that stage
	cleared      int    // how many stages it has got through
	idAtEntry    []byte // of the message that the plug was given
	fired        []byte
	stale        bool // the job was for a timer that has since been changed
	repeated     bool
	emitted      int // and diverted
	emittedBytes int
	stateCopied  int // bytes of the values that were set
	remembered   time.Duration
	diverted     []plugs.Message
	replies      []plugs.Message
}

// use takes up a program, which is how a reload reaches a lane between two messages.
func (r *runner) use(p *program, stages []stage) {
	if r.program == p {
		return
	}
	r.idle()
	r.closePlugs()
	r.program, r.stages = p, stages
	r.claimers = make([]*dedup.Claimer, len(stages))
	clock := r.ttlTime
	if p.timeless && p.Time == nil {
		clock = nil
	}
	for i, s := range stages {
		r.plugs = append(r.plugs, s.newPlug())
		if s.Dedups() {
			r.claimers[i] = p.marks[s.Marks].NewClaimer(p.file.Dedup, s.DedupTTL, clock)
		}
	}
	r.sampler.reset(r)
}

func (r *runner) closePlugs() {
	for _, plug := range r.plugs {
		if closer, ok := plug.(io.Closer); ok {
			_ = closer.Close() // nothing of an instance is kept, so nothing can be lost
		}
	}
	r.plugs = nil
}

// run makes an attempt. Pass means that it succeeded, with r.messages as its outputs.
func (r *runner) run(j *job, number int, arena *plugs.Arena) (plugs.Verdict, error) {
	if r.arena = arena; arena == &r.scratch {
		arena.Reset()
	}
	r.attempt = attempt{}
	r.job, r.number, r.seed = j, number, r.seed[:0]
	r.messages = slices.Grow(r.messages[:0], 1)[:1]
	r.messages[0] = *j.message
	r.messages[0].UseArena(arena)
	first := 0
	if j.extra != nil {
		var err error
		if first, err = r.firstStage(); err != nil {
			return plugs.Reject, err
		}
	}
	r.sampler.begin(r)
	for i := first; i < len(r.stages) && len(r.messages) > 0; i++ {
		r.stage, r.stageName, r.position = &r.stages[i], r.stages[i].Name, i
		if r.stage.Verifies && (j.arrived.Mended || j.arrived.Verified) {
			continue
		}
		if verdict, err := r.runStage(i); verdict != plugs.Pass {
			return verdict, err
		}
		r.fired, r.cleared = nil, i+1
	}
	if len(r.diverted) > 0 {
		r.messages = append(r.messages, r.diverted...)
	}
	if r.hostRetries != nil {
		r.hostRetries = nil
		r.partition.troubles.recovered(hostTrouble, r.stageName)
	}
	return plugs.Pass, nil
}

// firstStage returns the stage at which a job with an extra starts, or leaves it no message to run stages on.
func (r *runner) firstStage() (first int, err error) {
	switch e := r.job.extra; {
	case e.edit != nil:
		r.messages = r.messages[:0]
		return 0, e.edit(r)
	case e.timer != nil:
		if first, err = r.takeTimer(); first < 0 {
			r.messages, r.stale = r.messages[:0], true
			return 0, err
		}
		r.fired = e.timer.Name
	}
	return first, nil
}

func (r *runner) runStage(stage int) (plugs.Verdict, error) {
	r.passed = r.passed[:0]
	for i := range r.messages {
		message := &r.messages[i]
		r.idAtEntry = message.ID()
		verdict, err := r.plugs[stage].Handle(r, message)
		if err != nil && verdict <= plugs.Drop {
			verdict = plugs.Reject
		}
		if r.sampler.on {
			r.sampler.called(r, stage, message, verdict, err)
		}
		switch verdict {
		case plugs.Pass:
			if len(r.messages) == 1 && len(r.passed) == 0 {
				return plugs.Pass, nil
			}
			r.passed = append(r.passed, *message)
		case plugs.Repeat:
			r.repeated = true
		case plugs.Drop:
		default:
			return verdict, err
		}
	}
	r.messages, r.passed = r.passed, r.messages
	return plugs.Pass, nil
}

func (r *runner) abort(verdict plugs.Verdict, reason error) {
	for _, effect := range r.effects {
		effect.Abort(verdict, reason)
	}
	r.effects = r.effects[:0]
	if r.state != nil {
		r.state.abort()
	}
}

func (r *runner) commitEffects() {
	for _, effect := range r.effects {
		effect.Commit(r)
	}
	r.effects = r.effects[:0]
}

func (r *runner) failure(verdict plugs.Verdict, err error) *connector.Failure {
	failure := &connector.Failure{Err: err, Stage: r.stageName, Attempts: r.number, Cause: connector.Rejected}
	if verdict == plugs.Retry {
		failure.Cause = connector.Exhausted
	}
	if err == nil {
		failure.Err = fmt.Errorf("the plug answered %s, and gave no reason", verdict)
	}
	passed := r.cleared
	if r.buffer != nil {
		passed += len(r.program.preparation)
	}
	failure.Verified = r.program.isVerified(r.job, passed)
	return failure
}

// isVerified reports whether a job is past all the route's verifiers once it has passed so many stages, from prepare on.
func (p *program) isVerified(j *job, passed int) bool {
	needed := len(throughLastVerifier(p.preparation))
	if inLanes := len(throughLastVerifier(p.stages)); inLanes > 0 {
		needed = len(p.preparation) + inLanes
	}
	return j.arrived.Verified || needed > 0 && passed >= needed
}

func throughLastVerifier(stages []stage) []stage {
	for len(stages) > 0 && !stages[len(stages)-1].Verifies {
		stages = stages[:len(stages)-1]
	}
	return stages
}

// idle lets go of the last message, which may be large.
func (r *runner) idle() {
	r.sampler.flush(r)
	clear(r.messages[:cap(r.messages)])
	clear(r.passed[:cap(r.passed)])
	r.attempt, r.arena = attempt{}, nil
}

func (r *runner) Key() []byte              { return r.job.key }
func (r *runner) Lane() int                { return r.lane }
func (r *runner) Number() int              { return r.number }
func (r *runner) Logger() *slog.Logger     { return r.stage.logger }
func (r *runner) Limits() *plugs.Limits    { return r.program.limits }
func (r *runner) FiredTimer() []byte       { return r.fired }
func (r *runner) Join(effect plugs.Effect) { r.effects = append(r.effects, effect) }

func (r *runner) Emit(message *plugs.Message) error {
	if err := r.countEmitted(message); err != nil {
		return err
	}
	r.passed = append(r.passed, *message)
	if bytes.Equal(message.ID(), r.idAtEntry) {
		r.passed[len(r.passed)-1].SetID(r.deriveID(r.stage.List[0], r.emitted))
	}
	return nil
}

func (r *runner) Divert(destination string, message *plugs.Message) error {
	if r.buffer == nil || r.program.destinations[destination] == nil {
		return fmt.Errorf("the route has no destination %.80q, or this stage is in prepare", destination)
	}
	if err := r.countEmitted(message); err != nil {
		return err
	}
	r.diverted = append(r.diverted, *message)
	r.diverted[len(r.diverted)-1].SetField(plugs.KindDestination, []byte(destination))
	return nil
}

func (r *runner) countEmitted(message *plugs.Message) error {
	limits := r.program.limits
	if r.emitted++; r.emitted > limits.Emitted {
		return fmt.Errorf("the attempt emitted more than the limit of %d messages (limits.emitted)", limits.Emitted)
	}
	if r.emittedBytes += message.Size(); r.emittedBytes > int(limits.EmittedSize) {
		return fmt.Errorf("the attempt emitted more than the limit of %s (limits.emitted_size)", limits.EmittedSize)
	}
	return nil
}

func (r *runner) Claim(id []byte) (plugs.Verdict, error) {
	claimer := r.claimers[r.position]
	if claimer == nil {
		return plugs.Reject, errors.New("the plug remembers no ids, as its traits have no DedupBy")
	}
	digest := r.job.digest
	if digest == (dedup.ID{}) || !bytes.Equal(id, r.job.message.ID()) {
		digest = dedup.Digest(id)
	}
	return claimer.Claim(r, digest), nil
}

func (r *runner) Outcome() plugs.Outcome {
	switch {
	case len(r.messages) > 0:
		return plugs.Delivered
	case r.repeated:
		return plugs.Duplicate
	}
	return plugs.Dropped
}

func (r *runner) Note(journal plugs.Journal, entry []byte) {
	if r.partition.durable {
		r.open.addEntries(journal, entry)
	}
}

func (r *runner) RememberedFor(ttl time.Duration) { r.remembered = max(r.remembered, ttl) }
