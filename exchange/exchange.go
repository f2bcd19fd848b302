// Package exchange runs jobs by key: those with the same key one at a time and in order, those with
// different keys side by side.
//
// A consistent hash gives each key one lane, and each lane has a task of its own, so a task needs no
// locks for what it keeps about its keys. The keys of a lane take turns. A job that asks to be retried
// parks its key, and holds up no other.
//
// [Exchange] is the whole executor, with bounded queues and reply tokens. [Lanes] and [Budget] are its
// parts, for callers that work in batches.
package exchange

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"time"
)

// The errors of an Exchange.
var (
	ErrClosed       = errors.New("exchange: closed")
	ErrTokenInUse   = errors.New("exchange: the token is still in use")
	ErrUnknownToken = errors.New("exchange: no such token; its result was claimed or has expired")
	ErrPending      = errors.New("exchange: the job has not finished")
	ErrUnclaimed    = errors.New("exchange: too many results are unclaimed (Options.Tokens)")
)

// A Job is what a task is asked to do.
type Job[A any] struct {
	Key     string
	Args    A
	Attempt int // from 1
}

// A Task does the jobs of one lane, one at a time. To have a job retried it returns [RetryAfter].
type Task[A, R any] func(job Job[A]) (R, error)

// RetryAfter is the error with which a task parks its key and has the job run again after the delay.
// The task decides, from Job.Attempt, when to give up.
type RetryAfter time.Duration

func (r RetryAfter) Error() string { return "retry after " + time.Duration(r).String() }

// A PanicError is the result of a job whose task panicked. The lane goes on with the next job.
type PanicError struct {
	Value any
	Stack []byte
}

func (p *PanicError) Error() string { return fmt.Sprintf("exchange: the task panicked: %v", p.Value) }

// Options are the limits of an Exchange. Each zero value stands for its default.
type Options[A any] struct {
	// Queued bounds the jobs that wait for their turn: by default 16,384 and 64 MiB.
	Queued Load
	// Parked bounds the jobs that wait for a retry or behind one: by default 100,000 and 64 MiB. Once it
	// is spent, Enqueue waits for every key.
	Parked Load
	// Size gives the bytes that arguments hold. Without it only the count of jobs is bounded.
	Size func(args A) int
	// Tokens bounds the tokens in use, by default at 1,048,576.
	Tokens int
	// ResultTTL is how long an unclaimed result is kept, by default a minute. It may last a quarter more.
	ResultTTL time.Duration
}

// An Exchange runs jobs with arguments A and results R. It is safe for concurrent use.
type Exchange[A, R any] struct {
	lanes          *Lanes[*ticket[A, R]]
	dispatcher     *dispatcher[A, R]
	queued, parked Budget
	size           func(A) int
	replies        replies[A, R]

	closing context.Context
	close   context.CancelFunc
}

// New returns an Exchange with the given number of lanes, or one for each core if that is not above zero.
// newTask is called when a lane gets its first job, on that lane's goroutine. Close releases the Exchange.
func New[A, R any](lanes int, newTask func(lane int) Task[A, R], options Options[A]) *Exchange[A, R] {
	if lanes <= 0 {
		lanes = runtime.GOMAXPROCS(0)
	}
	x := &Exchange[A, R]{size: options.Size}
	x.closing, x.close = context.WithCancel(context.Background())
	queued := Load{cmp.Or(options.Queued.Count, 16384), cmp.Or(options.Queued.Bytes, 64<<20)}
	x.queued.SetLimit(queued)
	x.parked.SetLimit(Load{cmp.Or(options.Parked.Count, 100_000), cmp.Or(options.Parked.Bytes, 64<<20)})
	x.replies.tickets, x.replies.limit = map[string]*ticket[A, R]{}, cmp.Or(options.Tokens, 1<<20)
	x.lanes = NewLanes(lanes, LanesConfig[*ticket[A, R]]{
		NewWorker: func(lane int) Worker[*ticket[A, R]] {
			return &taskWorker[A, R]{task: newTask(lane), queued: &x.queued, mostOwed: queued.Count / lanes / 8}
		},
		Park: func(t *ticket[A, R]) *ticket[A, R] {
			x.parked.Add(t.load())
			t.budget.Release(t.load())
			t.budget = &x.parked
			return t
		},
	})
	x.dispatcher = startDispatcher(x.lanes)
	go x.replies.expire(x.closing, cmp.Or(options.ResultTTL, time.Minute))
	return x
}

// Enqueue queues a job, waiting while the queue is full. Its result can be claimed once, by token, from
// now on; with an empty token it is discarded. A task that enqueues on its own Exchange can deadlock.
func (x *Exchange[A, R]) Enqueue(ctx context.Context, token, key string, args A) error {
	t := &ticket[A, R]{key: key, args: args}
	if token == "" {
		return x.submit(ctx, t)
	}
	if err := x.replies.register(token, t); err != nil {
		return err
	}
	err := x.submit(ctx, t)
	if err != nil {
		x.replies.forget(token)
		t.fail(err)
	}
	return err
}

// Do queues a job and waits for its result. If ctx ends after the job was queued, the job still runs.
func (x *Exchange[A, R]) Do(ctx context.Context, key string, args A) (result R, err error) {
	t := &ticket[A, R]{key: key, args: args}
	if err = x.submit(ctx, t); err == nil {
		err = t.await(ctx)
	}
	if err != nil {
		return result, err
	}
	return t.result, t.err
}

// Result claims the result or the error of a finished job. For one that is not, it returns ErrPending.
func (x *Exchange[A, R]) Result(token string) (R, error) {
	_, result, err := x.replies.take(token)
	return result, err
}

// Wait is Result, but waits for the job. If ctx ends first, the result can still be claimed later.
func (x *Exchange[A, R]) Wait(ctx context.Context, token string) (R, error) {
	for {
		pending, result, err := x.replies.take(token)
		if pending == nil {
			return result, err
		}
		if err := pending.await(ctx); err != nil {
			return result, err
		}
	}
}

// Close refuses new jobs and waits for the queued ones, retries included. If ctx does not allow for that,
// the rest fail with ErrClosed, and so does Close. Results can still be claimed afterwards.
func (x *Exchange[A, R]) Close(ctx context.Context) error {
	x.close()
	x.dispatcher.close()
	left := x.lanes.Close(ctx)
	for _, t := range left {
		t.fail(ErrClosed)
	}
	if len(left) > 0 {
		return fmt.Errorf("%w with %d jobs unfinished", ErrClosed, len(left))
	}
	return nil
}

func (x *Exchange[A, R]) submit(ctx context.Context, t *ticket[A, R]) error {
	if t.budget, t.size = &x.queued, len(t.key); x.size != nil {
		t.size += x.size(t.args)
	}
	if x.parked.Full() || !x.queued.TryAcquire(t.load()) {
		if err := x.waitForRoom(ctx, t.load()); err != nil {
			return err
		}
	}
	return x.dispatcher.add(t)
}

func (x *Exchange[A, R]) waitForRoom(caller context.Context, load Load) error {
	ctx, cancel := context.WithCancel(caller)
	defer cancel()
	defer context.AfterFunc(x.closing, cancel)()
	if x.parked.WaitForRoom(ctx) != nil || x.queued.Acquire(ctx, load) != nil {
		return cmp.Or(caller.Err(), ErrClosed)
	}
	return nil
}

// A taskWorker gives room back to the queue's budget in small lots, unless it is full: a budget that both
// sides wrote for every job would cost more than the rest of the exchange.
type taskWorker[A, R any] struct {
	task     Task[A, R]
	queued   *Budget
	owed     Load
	mostOwed int
}

func (w *taskWorker[A, R]) Run(t *ticket[A, R], attempt int) Next {
	w.call(t, attempt)
	if t.err != nil {
		if delay, retry := errors.AsType[RetryAfter](t.err); retry {
			return Next{Again: true, After: time.Duration(delay)}
		}
	}
	if t.budget != w.queued {
		t.budget.Release(t.load())
	} else if w.owed = w.owed.Plus(t.load()); w.owed.Count > w.mostOwed || w.owed.Bytes > 64<<10 || w.queued.Full() {
		w.Idle()
	}
	t.finish()
	return Next{}
}

func (w *taskWorker[A, R]) call(t *ticket[A, R], attempt int) {
	defer func() {
		if value := recover(); value != nil {
			t.err = &PanicError{value, debug.Stack()}
		}
	}()
	t.result, t.err = w.task(Job[A]{t.key, t.args, attempt})
}

func (w *taskWorker[A, R]) Idle() {
	w.queued.Release(w.owed)
	w.owed = Load{}
}

func (*taskWorker[A, R]) Close() {}
