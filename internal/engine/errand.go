package engine

import (
	"context"

	"github.com/pluglane/pluglane/exchange"
	"github.com/pluglane/pluglane/internal/connector"
)

// An errand is what makes a job other than a plain message.
type errand struct {
	family *family // of a part of a message that prepare split
	part   int
	whole  bool // it is that message, whose parts have all ended
	timer  *firing
	// mend changes state in the key's turn, in place of the stages.
	mend func(a *attempt) error
}

// A family is the parts into which prepare split one message. They go to their own lanes, and the message
// has its outcome when the last of them has.
type family struct {
	whole     *job
	parts     int
	unsettled int
	result    connector.Result
}

func (j *job) isPart() bool { return j.errand != nil && j.family != nil }

func (j *job) firing() *firing {
	if j.errand == nil {
		return nil
	}
	return j.timer
}

func errandJob(key []byte, e *errand) *job {
	input := new(connector.Input)
	return &job{arrived: input, message: &input.Message, key: key, errand: e}
}

// submitErrands queues jobs that are not messages from a source, each behind its key's messages.
func (f *feed) submitErrands(ctx context.Context, receipt connector.Receipt, jobs ...*job) {
	if len(jobs) > 0 {
		f.route.waitForRoom(ctx)
		f.queueErrands(receipt, jobs...)
	}
}

func (f *feed) queueErrands(receipt connector.Receipt, jobs ...*job) {
	r := f.route
	o := &origin{feed: f, receipt: receipt, admitted: r.clock.Now()}
	items := make([]exchange.Item[*job], len(jobs))
	for i, j := range jobs {
		j.origin, j.index, j.budget = o, i, &r.queued
		r.queued.Add(j.load())
		items[i] = itemOf(r, false, j.key, j)
		if j.mend != nil {
			// The key's hash leads to its lane; another name there is another queue, which is not parked.
			items[i].Key = append([]byte("edit of "), j.key...)
		}
	}
	f.unsettled.Add(int64(len(jobs)))
	r.lanes.Submit(o.admitted, items...)
}

// startErrand returns the stage at which the job starts, or leaves it no message to run stages on.
func (a *attempt) startErrand() (first int, err error) {
	switch j := a.job; {
	case j.mend != nil:
		a.messages = a.messages[:0]
		return 0, j.mend(a)
	case j.timer != nil:
		if first, err = a.takeTimer(); first < 0 {
			a.messages, a.stale = a.messages[:0], true
			return 0, err
		}
		a.fired = j.timer.Name
	}
	return first, nil
}
