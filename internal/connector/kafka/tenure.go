package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/go-json-experiment/json"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/kv"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/internal/store"
	"github.com/pluglane/pluglane/plugs"
)

// A tenure is one run of a shard, from fencing its last owner until it is given up or fails.
type tenure struct {
	*shard
	store   *changelog
	reader  *reader
	reading func()

	floor  int64
	mark   mark
	intake atomic.Value // the copy's connector.Intake, once it runs
	last   atomic.Int64 // the offset that was last put into a transaction
}

func (t *tenure) space() layout.Route {
	return layout.Route{Space: kv.Space{Store: t.store, Prefix: t.store.cache.rows.Prefix}}
}

// describe returns the shard as the engine runs it.
func (t *tenure) describe(name string) (described connector.Shard, err error) {
	described = connector.Shard{Name: name, Space: t.space().Space, Source: t, Adopt: t.adopt}
	t.reader.decode = newDecoder(t.Topic, t.partition, t.env.Load().Limits).decode
	switch {
	case t.rekeys():
		t.store.transactor.learn(t.repartition)
		described.Rekey = &rekeyer{tenure: t}
	case t.topic == t.repartition:
		t.reader.decode = decodeRekeyed
		described.Owns = func(key []byte) bool { return t.homeOf(key) == t.partition }
	default:
		guard := newKeyGuard(t.Partitioner, t.topic, t.partition, t.space())
		described.Owns = guard.owns
		// A route that no longer keeps state may have any keys.
		described.Check = func(key []byte, arrived *plugs.Message) error {
			if !t.env.Load().Stateful {
				return nil
			}
			return guard.check(key, arrived)
		}
		if err = guard.learn(); !t.env.Load().Stateful {
			err = nil
		}
	}
	return described, connector.Fatal(err)
}

// A manifest is the row in which a changelog says whose it is.
type manifest struct {
	Format int    `json:"format"`
	Group  string `json:"group"`
	placement
}

// checkPast makes sure that the restored state and the group's offset go with the topics as they are now.
func (t *tenure) checkPast(ctx context.Context) error {
	commits, err := committed(ctx, t.client, t.Group, t.topic)
	if err != nil {
		return err
	}
	last := commits[t.partition]
	if last.Partitions > 0 && last.Series != t.mark.Series {
		return connector.Fatal(fmt.Errorf("the topic %s was deleted, and with it the state that goes with the group's offsets; "+
			"to go on with empty state, reset those with kafka-consumer-groups, or name a new group", t.log.name))
	}
	t.floor = last.offset
	t.last.Store(last.offset)

	key, is := t.space().Rows(layout.Source).Key([]byte("manifest")), manifest{store.Format, t.Group, t.placement}
	stored, found, err := t.store.Get(key)
	if err != nil {
		return connector.Fatal(err)
	}
	if !found {
		var writes kv.Writes
		stored, err = json.Marshal(is)
		writes.Set(key, stored)
		return errors.Join(err, t.store.hold(&writes))
	}
	var was manifest
	if err := json.Unmarshal(stored, &was); err != nil || was.Format != is.Format || was.Group != is.Group {
		return connector.Fatal(fmt.Errorf("the topic %s belongs to %.200s, and not to format %d of the group %s", t.log.name, stored, is.Format, is.Group))
	}
	return is.mustBe(was.placement)
}

// Run is the copy's source. A failure ends the tenure, which is then started afresh.
func (t *tenure) Run(ctx context.Context, intake connector.Intake) error {
	t.intake.Store(intake)
	if err := t.reader.run(ctx, t.store.transactor.Client, intake, intake.Submit, t.floor, t.reading); ctx.Err() == nil {
		t.store.fail(err)
	}
	return nil
}

func (*tenure) Close() error { return nil }

func (t *tenure) advanced() *advance {
	intake, running := t.intake.Load().(connector.Intake)
	if !running {
		return nil
	}
	finished, _ := intake.Progress(t.reader.stream)
	if int64(finished) <= t.last.Load() {
		return nil
	}
	t.last.Store(int64(finished))
	return &advance{t.topic.name, t.partition, commit{int64(finished), t.mark}}
}
