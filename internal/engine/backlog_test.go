package engine_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pluglane/pluglane/connector"
	"github.com/pluglane/pluglane/exchange"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/plugs"
)

// aFifthStuck numbers the messages of five keys, of which one is "stuck".
func aFifthStuck(i int) string {
	return fmt.Sprintf(`{"k":%q,"n":%d}`, [...]string{"stuck", "a", "b", "c", "d"}[i%5], i/5)
}

const smallQueues = "queue = { messages = 200, parked_messages = 200 }"

func (r *rig) wantCountedInOrder(count int) {
	r.Helper()
	r.wantInOrder(count)
	for _, output := range r.outputs["out"] {
		if number(&output.Message, "count") != number(&output.Message, "n")+1 {
			r.Fatalf("wrong state: %s", output.Message.Body())
		}
	}
}

func (r *rig) backlogs() (keys []string) {
	r.host.WaitingKeys("main", func(key exchange.Backlog, sink string) {
		keys = append(keys, strings.TrimSpace(fmt.Sprintf("%s %s %d", sink, key.Key, key.Items)))
	})
	return keys
}

func TestAStuckKeysBacklogIsAcknowledgedAndComesOutInOrder(t *testing.T) {
	for _, between := range []string{"nothing", "a restart", "a reload"} {
		synctest.Test(t, func(t *testing.T) {
			plug, stuck := failing()
			r := newDurableRig(t, map[string]plugs.Func{"m": plug})
			r.endless = true
			file := route(byKey, "handler = 'm'", smallQueues)
			r.start(file+durable).sendMany(5000, aFifthStuck)
			time.Sleep(10 * time.Minute)
			status := r.host.Status()[0]
			if len(r.bodies("out")) != 4000 || len(r.settled) != 5000 || status.OnDisk.Count != 1000 || !slices.Equal(r.backlogs(), []string{"stuck 1000"}) {
				t.Fatalf("%d outputs, %d acknowledged, backlogs %q, %+v", len(r.bodies("out")), len(r.settled), r.backlogs(), status)
			}
			switch between {
			case "a restart":
				r.wantCount(r.pause(), plugs.Left, 1000)
				r.start(file + durable)
			case "a reload":
				must(t, r.host.Reload(r.plan(file+"lanes = 7"+durable)))
			}
			stuck.Store(false)
			// More keeps coming while the backlog is worked off.
			for i := 5000; i < 7000; i += 5 {
				r.send(aFifthStuck(i))
				time.Sleep(200 * time.Millisecond)
			}
			r.wantCount(r.finish(), plugs.Failed, 0)
			if r.wantCountedInOrder(5400); rowsOf(r, layout.Backlog) > 0 {
				t.Errorf("after %s, %d rows are left", between, rowsOf(r, layout.Backlog))
			}
		})
	}
}

func TestOnlyAFullDiskBudgetSlowsTheSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plug, stuck := failing()
		r := newDurableRig(t, map[string]plugs.Func{"m": plug})
		r.endless = true
		r.start(route(byKey, "handler = 'm'", "queue = { messages = 200, parked_messages = 200, parked_disk = '50KiB' }") + durable)
		var sent sync.WaitGroup
		sent.Go(func() { r.sendMany(10_000, aFifthStuck) })
		time.Sleep(time.Hour)
		if s := r.host.Status()[0]; s.OnDisk.Bytes < 50<<10 || s.OnDisk.Bytes > 51<<10 || s.Counts.Read == 10_000 {
			t.Errorf("%+v", s)
		}
		stuck.Store(false)
		sent.Wait()
		r.finish()
		r.wantCountedInOrder(10_000)
	})
}

func TestWhichRetriesAreBelieved(t *testing.T) {
	for name, c := range map[string]struct {
		endless  bool
		retry    string
		caller   connector.Caller
		reason   error
		attempts int // of the dead letter, or 0 for none
	}{
		"an endless source":        {true, "", connector.NoCaller, errOnPurpose, 0},
		"a caller who asks later":  {true, "", connector.CallerAsksLater, errOnPurpose, 0},
		"a finite run":             {false, "", connector.NoCaller, errOnPurpose, 3},
		"attempts that are named":  {true, "retry.attempts = 5", connector.NoCaller, errOnPurpose, 5},
		"a caller who waits":       {true, "", connector.CallerWaits, errOnPurpose, 3},
		"a retry that is no one's": {true, "", connector.NoCaller, plugs.Fault{Err: errOnPurpose}, 3},
	} {
		for _, list := range []string{"prepare", "incoming"} {
			t.Run(name+" in "+list, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					began := time.Now()
					last := began
					r := newDurableRig(t, map[string]plugs.Func{"m": func(_ plugs.Attempt, m *plugs.Message) (plugs.Verdict, error) {
						if time.Since(last) > time.Minute {
							t.Errorf("not tried for %s", time.Since(last))
						}
						if last = time.Now(); number(m, "n") == 1 && time.Since(began) < time.Hour {
							return plugs.Retry, c.reason
						}
						return plugs.Pass, nil
					}})
					r.endless, r.caller = c.endless, c.caller
					r.run(route(list+" = ['m']", "dead_letter = { type = 'test', name = 'dead' }", c.retry)+durable, `{"n":0}`, `{"n":1}`, `{"n":2}`)
					if letters := r.letters("dead"); c.attempts == 0 {
						r.want("out", `{"n":0}`, `{"n":1}`, `{"n":2}`)
					} else if r.want("out", `{"n":0}`, `{"n":2}`); len(letters) != 1 || letters[0].Attempts != c.attempts || letters[0].Line != 2 {
						t.Errorf("%+v", letters)
					}
					if c.caller != connector.NoCaller && r.settled[1].Parked {
						t.Error("the caller was not told the outcome")
					}
				})
			})
		}
	}
}

func TestSkipLetsAStuckKeyGoOn(t *testing.T) {
	for _, where := range []string{"disk", "memory", "prepare", "sink"} {
		t.Run(where, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newDurableRig(t, map[string]plugs.Func{"m": failsOnRequest})
				r.endless = true
				key, file := "1", route(byKey, "handler = 'm'")
				switch where {
				case "memory":
					r.caller = connector.CallerAsksLater
				case "prepare":
					key, file = "", route(byKey, "prepare = ['m']")
				case "sink":
					file = fannedOut
					r.sinkFault = func(output *connector.Output) error {
						if text(&output.Message, "fails") != "" {
							return errOnPurpose
						}
						return nil
					}
				}
				r.start(file+"dead_letter = { type = 'test', name = 'dead' }"+durable).send(`{"k":1,"n":0}`, `{"k":1,"fails":1000}`, `{"k":1,"n":1}`)
				time.Sleep(90 * time.Second)
				if _, err := r.host.Skip(t.Context(), "main", []byte("2")); err == nil {
					t.Error("a key that is not stuck was skipped")
				}
				if count, err := r.host.Skip(t.Context(), "main", []byte(key)); count != 1 || err != nil {
					t.Fatal(count, err)
				}
				r.finish()
				r.wantInOrder(2)
				if letters := r.letters("dead"); len(letters) != 1 || letters[0].Error != "skipped by an operator: on purpose" || letters[0].Attempts < 5 {
					t.Errorf("%+v", letters)
				}
			})
		})
	}
}

func TestATimerWaitsInTheBacklogBehindEarlierMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stuck atomic.Bool
		r := newDurableRig(t, map[string]plugs.Func{"m": func(a plugs.Attempt, m *plugs.Message) (plugs.Verdict, error) {
			switch {
			case stuck.Load():
				return plugs.Retry, errOnPurpose
			case a.FiredTimer() != nil:
				m.SetBody([]byte("timer"))
			case number(m, "n") == 0:
				return plugs.PassOrReject(a.SetTimer([]byte("t"), a.Now().Add(time.Minute)))
			}
			return plugs.Pass, nil
		}})
		r.endless = true
		file := route("handler = 'm'") + durable
		r.start(file).send(`{"n":0}`)
		time.Sleep(time.Second)
		stuck.Store(true)
		r.send(`{"n":1}`)
		time.Sleep(2 * time.Minute)
		r.send(`{"n":2}`)
		r.wantCount(r.pause(), plugs.Left, 3)
		stuck.Store(false)
		r.start(file).finish()
		r.want("out", `{"n":0}`, `{"n":1}`, "timer", `{"n":2}`)
	})
}

func TestABacklogKeepsTheIDsThatItsOutputsWouldHaveHad(t *testing.T) {
	var ids [2][]string
	for i := range ids {
		synctest.Test(t, func(t *testing.T) {
			plug, stuck := failing()
			stuck.Store(i == 1)
			time.AfterFunc(2*time.Second, func() { stuck.Store(false) })
			r := newDurableRig(t, map[string]plugs.Func{"m": plug})
			r.run(route(byKey, "prepare = [{ use = 'set', to = 'body.k', value = 'stuck' }]", "handler = 'm'")+durable, `{"k":1}`, `{"k":2}`)
			for _, output := range r.outputs["out"] {
				ids[i] = append(ids[i], string(output.Message.ID())+string(output.Message.Body()))
			}
			if r.settled[1].Parked != (i == 1) {
				t.Errorf("%+v", r.settled)
			}
		})
	}
	if len(ids[0]) != 2 || !slices.Equal(ids[0], ids[1]) {
		t.Errorf("%q", ids)
	}
}

func TestAFilterRunsBacklogIsWorkedOffOrBecomesDeadLetters(t *testing.T) {
	for _, mended := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			plug, stuck := failing()
			r := newRig(t, map[string]plugs.Func{"m": plug})
			r.forgetful, r.unreceipted = true, true
			r.start(route(byKey, "handler = 'm'", smallQueues, "retry.attempts = 99")).sendMany(5000, aFifthStuck)
			time.Sleep(time.Minute)
			if r.wantCount(r.counts(), plugs.Delivered, 4000); mended {
				stuck.Store(false)
				r.finish()
				r.wantCountedInOrder(5000)
			} else if r.wantCount(r.pause(), plugs.Left, 1000); len(r.letters("")) != 1000 {
				t.Errorf("%d letters", len(r.letters("")))
			}
		})
	}
}

func TestOutputThatASinkKeepsFailingWaitsOnDisk(t *testing.T) {
	const serial = "[route.main]\nfrom = { type = 'test' }\nto = { type = 'test' }\nkey = 'body.k'\n"
	const handOver = "[route.main]\nfrom = { type = 'test' }\nto = { type = 'route', name = 'next' }\nkey = 'body.k'\n" +
		"[route.next]\nkey = 'body.k'\nto = { type = 'test' }\n"
	for _, next := range []string{fannedOut, serial, handOver} {
		for _, restart := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				var mended atomic.Bool
				r := newDurableRig(t, nil)
				r.sinkFault = failKeyZeroUntil(&mended)
				r.start(fannedOut+durable).sendMany(8000, ofTenKeys)
				time.Sleep(time.Minute)
				if s := r.host.Status()[0]; len(r.bodies("out")) != 7200 || s.OnDisk.Count != 800 || !slices.Equal(r.backlogs(), []string{"to 0 800"}) {
					t.Fatalf("%d outputs, backlogs %q, %+v", len(r.bodies("out")), r.backlogs(), s)
				}
				if restart {
					r.pause()
					r.start(next + durable)
				} else {
					must(t, r.host.Reload(r.plan(next+durable)))
				}
				r.send(ofTenKeys(8000))
				time.Sleep(time.Second)
				mended.Store(true)
				time.Sleep(time.Minute)
				r.finish()
				if r.wantInOrder(8001); rowsOf(r, layout.Outbox)+rowsOf(r, layout.SinkBacklog) > 0 {
					t.Error("rows are left")
				}
			})
		}
	}
}

func TestStateThatWaitsForItsCommitHoldsTheLanesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		r := newDurableRig(t, map[string]plugs.Func{"m": func(a plugs.Attempt, _ *plugs.Message) (plugs.Verdict, error) {
			calls.Add(1)
			return plugs.Drop, a.SetState([]byte("large"), make([]byte, 100<<10))
		}})
		slow := &slowStore{Store: r.store, until: time.Now().Add(time.Minute)}
		r.store = slow
		r.start(route(byKey, "handler = 'm'", "lanes = 2", "queue.size = '1MiB'")+durable).sendMany(100, numbered(100))
		time.Sleep(30 * time.Second)
		if troubles := r.host.Status()[0].Troubles; calls.Load() > 15 || !strings.Contains(troubles["host"], "has not answered") {
			t.Errorf("%d calls, and the troubles %q", calls.Load(), troubles)
		}
		r.wantCount(r.finish(), plugs.Dropped, 100)
	})
}

func TestTheHostsOwnTroubleCostsNoAttempt(t *testing.T) {
	for _, list := range []string{"prepare", "incoming"} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			r := newRig(t, map[string]plugs.Func{"m": func(plugs.Attempt, *plugs.Message) (plugs.Verdict, error) {
				if time.Since(began) < time.Minute {
					return plugs.Requeue, errOnPurpose
				}
				return plugs.Pass, nil
			}})
			r.start(route(byKey, list+" = ['m']", "retry.attempts = 1")).sendMany(100, numbered(10))
			time.Sleep(30 * time.Second)
			if troubles := r.host.Status()[0].Troubles; troubles["host"] != errOnPurpose.Error() {
				t.Errorf("%q", troubles)
			}
			r.finish()
			if r.wantInOrder(100); len(r.host.Status()[0].Troubles) > 0 {
				t.Errorf("%q", r.host.Status()[0].Troubles)
			}
		})
	}
}

func TestUnorderedWorkIsSkippedByTheKeyThatItsStatusShows(t *testing.T) {
	files := map[string]string{
		"route": route("unordered = true", "handler = 'm'"),
		"sink":  "[route.main]\nfrom = { type = 'test' }\nto = { type = 'test', calls = 4, unordered = true }\n" + byKey + "\n",
	}
	for where, file := range files {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprint(where, " ", restart), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					r := newDurableRig(t, map[string]plugs.Func{"m": failsOnRequest})
					r.endless, r.sinkFault = true, func(*connector.Output) error { return errOnPurpose }
					file := file + "dead_letter = { type = 'test', name = 'dead' }" + durable
					r.start(file).send(`{"k":1,"fails":1000}`)
					if time.Sleep(time.Minute); restart {
						r.pause()
						r.start(file)
						time.Sleep(time.Minute)
					}
					var keys []string
					r.host.WaitingKeys("main", func(b exchange.Backlog, _ string) { keys = append(keys, string(b.Key)) })
					if len(keys) != 1 || keys[0] != "" {
						t.Errorf("the status shows the keys %q", keys)
					}
					if queues, err := r.host.QueuesOf("main", nil); err != nil || len(queues) != 1 || len(queues[0].First) != 1 {
						t.Errorf("the queues are %+v: %v", queues, err)
					}
					if woken, err := r.host.TryNow("main", nil); woken != 1 || err != nil {
						t.Errorf("woke %d: %v", woken, err)
					}
					ctx, cancel := context.WithTimeout(t.Context(), time.Second)
					defer cancel()
					if count, err := r.host.Skip(ctx, "main", nil); count != 1 || err != nil {
						t.Errorf("skipped %d: %v", count, err)
					}
					if r.pause(); len(r.letters("dead")) != 1 {
						t.Errorf("the letters are %+v", r.letters("dead"))
					}
				})
			})
		}
	}
}
