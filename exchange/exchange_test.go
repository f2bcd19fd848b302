package exchange_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pluglane/pluglane/exchange"
)

type (
	job     = exchange.Job[int]
	options = exchange.Options[int]
)

func start(t testing.TB, lanes int, o options, task exchange.Task[int, int]) *exchange.Exchange[int, int] {
	x := exchange.New(lanes, func(int) exchange.Task[int, int] { return task }, o)
	t.Cleanup(func() { _ = x.Close(t.Context()) })
	return x
}

func enqueue(t testing.TB, x *exchange.Exchange[int, int], token, key string, args int) {
	if err := x.Enqueue(t.Context(), token, key, args); err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}

func TestKeysSpreadEvenlyAndMoveLittle(t *testing.T) {
	const keys = 1_000_000
	var perLane [64]float64
	moved := 0.0
	for i := range keys {
		hash := exchange.Hash(strconv.AppendInt([]byte("account-"), int64(i), 10))
		perLane[exchange.LaneOf(hash, 64)]++
		if before, after := exchange.LaneOf(hash, 20), exchange.LaneOf(hash, 21); before != after {
			if moved++; after != 20 {
				t.Fatalf("a key moved between the old lanes %d and %d", before, after)
			}
		}
	}
	for lane, count := range perLane {
		if math.Abs(count*64/keys-1) > 0.03 {
			t.Errorf("lane %d has %v keys", lane, count)
		}
	}
	if math.Abs(moved*21/keys-1) > 0.03 {
		t.Errorf("%v keys moved", moved)
	}
}

func TestTheMapIsThePublishedOne(t *testing.T) {
	if got := exchange.Hash([]byte("a")); got != 0xd24ec4f1a98c6e5b {
		t.Errorf("hash %x", got)
	}
	for _, c := range [][3]int{{1, 1, 0}, {42, 57, 43}, {0xDEAD10CC, 666, 361}, {256, 1024, 520}} {
		if got := exchange.LaneOf(uint64(c[0]), c[1]); got != c[2] {
			t.Errorf("LaneOf(%d, %d) = %d, want %d", c[0], c[1], got, c[2])
		}
	}
}

func TestKeysKeepTheirOrderThroughDelaysAndRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys, each = 1000, 20
		var running [keys]atomic.Bool
		var next [keys]int
		x := exchange.New(20, func(lane int) exchange.Task[int, int] {
			random := rand.New(rand.NewPCG(1, uint64(lane)))
			return func(j job) (int, error) {
				key, _ := strconv.Atoi(j.Key)
				if running[key].Swap(true) || next[key] != j.Args {
					t.Errorf("key %d: job %d overlaps another or is out of order", key, j.Args)
				}
				defer running[key].Store(false)
				time.Sleep(time.Duration(random.IntN(1000)) * time.Microsecond)
				if random.IntN(5) == 0 {
					return 0, exchange.RetryAfter(time.Duration(random.IntN(50)) * time.Millisecond)
				}
				next[key]++
				return 0, nil
			}
		}, options{Queued: exchange.Load{Count: 500}})
		for i := range keys * each {
			enqueue(t, x, "", strconv.Itoa(i%keys), i/keys)
		}
		wantError(t, x.Close(t.Context()), nil)
		for key, count := range next {
			if count != each {
				t.Fatalf("key %d ran %d jobs", key, count)
			}
		}
	})
}

func TestABusyKeyGivesOthersTheirTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		x := start(t, 1, options{}, func(job) (int, error) { time.Sleep(time.Second); return 0, nil })
		for range 10_000 {
			enqueue(t, x, "", "A", 0)
		}
		began := time.Now()
		_, err := x.Do(t.Context(), "B", 0)
		// The job that is running, a turn of three, and its own.
		if waited := time.Since(began); err != nil || waited > 5*time.Second {
			t.Fatalf("B took %v: %v", waited, err)
		}
	})
}

func TestAParkedKeyHoldsUpNoOtherUntilItsBudgetIsSpent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		limits := options{Queued: exchange.Load{Count: 10}, Parked: exchange.Load{Count: 1000}}
		x := start(t, 1, limits, func(j job) (int, error) {
			if j.Key == "failing" && time.Since(began) < time.Minute {
				return 0, exchange.RetryAfter(time.Second)
			}
			return j.Args, nil
		})
		for i := range 999 {
			enqueue(t, x, "", "failing", i)
		}
		if _, err := x.Do(t.Context(), "other", 0); err != nil || time.Since(began) > 0 {
			t.Fatalf("the other key waited %v: %v", time.Since(began), err)
		}
		enqueue(t, x, "", "failing", 0)
		synctest.Wait()
		if enqueue(t, x, "", "failing", 0); time.Since(began) != time.Minute {
			t.Fatalf("a job past the budget was let in after %v", time.Since(began))
		}
	})
}

func TestAFullQueueMakesEnqueueWait(t *testing.T) {
	for name, limits := range map[string]options{
		"count": {Queued: exchange.Load{Count: 3}},
		"bytes": {Queued: exchange.Load{Bytes: 300}, Size: func(int) int { return 100 }},
	} {
		synctest.Test(t, func(t *testing.T) {
			x := start(t, 1, limits, func(job) (int, error) { time.Sleep(time.Hour); return 0, nil })
			for range 3 {
				enqueue(t, x, "", name, 0)
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			wantError(t, x.Enqueue(ctx, "token", name, 0), context.DeadlineExceeded)
			enqueue(t, x, "token", name, 0)
		})
	}
}

func TestAResultIsClaimedOnceOrExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		x := start(t, 2, options{Tokens: 2}, func(j job) (int, error) { time.Sleep(time.Second); return j.Args, nil })
		enqueue(t, x, "a", "key", 7)
		wantError(t, x.Enqueue(t.Context(), "a", "key", 8), exchange.ErrTokenInUse)
		enqueue(t, x, "b", "key", 9)
		wantError(t, x.Enqueue(t.Context(), "c", "key", 0), exchange.ErrUnclaimed)
		_, err := x.Result("a")
		wantError(t, err, exchange.ErrPending)

		var claims atomic.Int32
		var waiters sync.WaitGroup
		for range 5 {
			waiters.Go(func() {
				if result, err := x.Wait(t.Context(), "a"); err == nil && result == 7 {
					claims.Add(1)
				}
			})
		}
		if waiters.Wait(); claims.Load() != 1 {
			t.Fatalf("claimed %d times", claims.Load())
		}
		time.Sleep(time.Minute)
		wantError(t, x.Enqueue(t.Context(), "b", "key", 0), exchange.ErrTokenInUse)
		time.Sleep(20 * time.Second)
		_, err = x.Result("b")
		wantError(t, err, exchange.ErrUnknownToken)
	})
}

func TestAPanicFailsOneJob(t *testing.T) {
	x := start(t, 1, options{}, func(j job) (int, error) { return 10 / j.Args, nil })
	if _, err := x.Do(t.Context(), "key", 0); !errors.As(err, new(*exchange.PanicError)) {
		t.Fatalf("got %v", err)
	}
	if result, err := x.Do(t.Context(), "key", 5); result != 2 || err != nil {
		t.Fatalf("got %d, %v", result, err)
	}
}

func TestCloseDoesNotWaitForARetryPastItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		x := start(t, 1, options{}, func(job) (int, error) { return 0, exchange.RetryAfter(time.Hour) })
		enqueue(t, x, "token", "key", 0)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		wantError(t, x.Close(ctx), exchange.ErrClosed)
		wantError(t, ctx.Err(), nil)
		_, err := x.Result("token")
		wantError(t, err, exchange.ErrClosed)
		wantError(t, x.Enqueue(t.Context(), "", "key", 0), exchange.ErrClosed)
	})
}

type orderChecker struct {
	t    *testing.T
	next *[50]int
}

func (c orderChecker) Run(work [2]int, attempt int) exchange.Next {
	time.Sleep(time.Millisecond)
	if work[1]%7 == 0 && attempt < 3 {
		return exchange.Next{Again: true, After: 20 * time.Millisecond}
	}
	if c.next[work[0]] != work[1] {
		c.t.Errorf("%v is out of order", work)
	}
	c.next[work[0]]++
	return exchange.Next{}
}
func (orderChecker) Idle()  {}
func (orderChecker) Close() {}

func TestResizeKeepsOrderAndParksEachItemOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var next [50]int
		var parked sync.Map
		lanes := exchange.NewLanes(3, exchange.LanesConfig[[2]int]{
			NewWorker: func(int) exchange.Worker[[2]int] { return orderChecker{t, &next} },
			Park: func(work [2]int) [2]int {
				if _, again := parked.Swap(work, true); again {
					t.Errorf("%v was parked twice", work)
				}
				return work
			},
		})
		for sequence := range 40 {
			for key := range next {
				name := []byte{byte(key)}
				lanes.Submit(time.Now(), exchange.Item[[2]int]{Key: name, Hash: exchange.Hash(name), Work: [2]int{key, sequence}})
			}
			time.Sleep(5 * time.Millisecond)
			lanes.Resize(1+sequence%9, nil)
		}
		if left := lanes.Close(t.Context()); len(left) > 0 {
			t.Fatalf("%d items left", len(left))
		}
		for key, count := range next {
			if count != 40 {
				t.Errorf("key %d ran %d items", key, count)
			}
		}
	})
}

// The target is 3 million jobs a second.
func BenchmarkEmptyJobsWithReplies(b *testing.B) {
	const window = 4096
	var names [10_000]string
	for i := range names {
		names[i] = "name-" + strconv.Itoa(i)
	}
	x := start(b, 20, options{}, func(j job) (int, error) { return j.Args, nil })
	for i := range b.N + window {
		if i >= window {
			if result, err := x.Wait(b.Context(), names[i%window]); err != nil || result != i-window {
				b.Fatal(result, err)
			}
		}
		if i < b.N {
			enqueue(b, x, names[i%window], names[i%len(names)], i)
		}
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "jobs/s")
}
