package engine_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pluglane/pluglane/kv"
	"github.com/pluglane/pluglane/plugs"
)

// A slowStore counts its synced writes, makes none before its time, and may then fail them.
type slowStore struct {
	kv.Store
	until   time.Time
	fails   bool
	commits atomic.Int64
}

func (s *slowStore) Apply(writes *kv.Writes, sync bool) error {
	if sync {
		s.commits.Add(1)
		time.Sleep(time.Until(s.until))
		if s.fails {
			return errOnPurpose
		}
	}
	return s.Store.Apply(writes, sync)
}

func inOrder(i int) string { return fmt.Sprintf(`{"k":%d,"n":%d}`, i%10, i/10) }

func TestLanesGoOnPastTheQueueDuringACommit(t *testing.T) {
	for _, fails := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var handled atomic.Int64
			r := newDurableRig(t, map[string]plugs.Func{"drop": func(plugs.Attempt, *plugs.Message) (plugs.Verdict, error) {
				handled.Add(1)
				return plugs.Drop, nil
			}})
			r.unreceipted = true
			store := &slowStore{Store: r.store}
			r.store = store
			r.start(route("key = 'body.k'", "handler = 'drop'", "queue.messages = 200") + durable)
			synctest.Wait()
			began := time.Now()
			store.until, store.fails = began.Add(time.Minute), fails
			r.sendMany(2000, inOrder)
			synctest.Wait()
			if counts := r.counts(); handled.Load() != 2000 || time.Now().After(store.until) || counts.Outcomes[plugs.Dropped] != 0 {
				t.Fatalf("%d were handled in %s, and before any commit the counts are %+v", handled.Load(), time.Since(began), counts)
			}
			if !fails {
				r.wantCount(r.finish(), plugs.Dropped, 2000)
				return
			}
			if r.host.Wait() == nil {
				t.Error("the host did not fail")
			}
			r.wantCount(r.counts(), plugs.Left, 2000)
		})
	}
}

func TestCommitsGrowOnlyWhileNobodyWaitsForThem(t *testing.T) {
	commitsOf := func(unreceipted bool) (commits int64) {
		synctest.Test(t, func(t *testing.T) {
			r := newDurableRig(t, map[string]plugs.Func{"slow": func(attempt plugs.Attempt, message *plugs.Message) (plugs.Verdict, error) {
				time.Sleep(10 * time.Microsecond)
				return count(attempt, message)
			}})
			r.unreceipted = unreceipted
			store := &slowStore{Store: r.store}
			r.store = store
			r.start(route("key = 'body.k'", "handler = 'slow'", "lanes = 2")+durable).sendMany(20_000, inOrder)
			r.finish()
			r.wantInOrder(20_000)
			commits = store.commits.Load()
		})
		return commits
	}
	if grown, awaited := commitsOf(true), commitsOf(false); 4*grown > awaited {
		t.Errorf("%d commits with no receipts, and %d with them", grown, awaited)
	}
}
