package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/layout"
	"github.com/pluglane/pluglane/internal/store"
	"github.com/pluglane/pluglane/plugs"
)

// A shard is a partition with the partition of a changelog that holds its state.
type shard struct {
	*session
	topic, log *topic
	partition  int32
}

// shardsOf returns the shards that go with a partition of the topic. The group deals out only those, so
// each host gets the same share of the work before and after repartitioning.
func (s *session) shardsOf(partition int32) []*shard {
	if s.placement.Way == directly {
		return []*shard{{s, s.input, s.changelog, partition}}
	}
	shards := []*shard{{s, s.input, s.rekeyLog, partition}}
	for ; partition < s.repartition.partitions; partition += s.input.partitions {
		shards = append(shards, &shard{s, s.repartition, s.changelog, partition})
	}
	return shards
}

func (s *shard) rekeys() bool { return s.log == s.rekeyLog }

func (s *shard) cacheSpace() plugs.Space {
	tag := byte('s')
	if s.rekeys() {
		tag = 'k'
	}
	return s.env.Load().Space.Within(binary.AppendUvarint([]byte{tag}, uint64(s.partition)))
}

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

func (s *shard) run(ctx context.Context, reading func()) error {
	if err := s.confirm(ctx); err != nil {
		return err
	}
	transactor, err := s.dialer.transactor(fmt.Sprintf("%s-%d", s.log.name, s.partition), s.Group, readOptions(s.topic.partitions))
	if err != nil {
		return err
	}
	defer transactor.close()
	transactor.learn(s.log)
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	env, began := s.env.Load(), time.Now()
	cache := newCache(s.cacheSpace(), s.log, s.partition)
	records, err := cache.restore(ctx, transactor)
	if err != nil {
		return err
	}
	name := partitionName(s.topic, s.partition)
	env.Logger.Info("restored", "partition", name, "records", records, "took", time.Since(began).Round(time.Millisecond))
	t := &tenure{shard: s, reading: reading, mark: mark{s.placement, s.topic.id.String(), s.log.id.String()}}
	t.reader = &reader{topic: s.topic, partition: s.partition, stream: streamOf(s.topic, s.partition), env: &s.env}
	t.store = newChangelog(ctx, fail, cache, transactor, t.advanced)
	if err := t.checkPast(ctx); err != nil {
		return err
	}

	var background sync.WaitGroup
	background.Go(t.store.flushWhenIdle)
	if s.topic == s.repartition {
		background.Go(func() { t.purge(ctx) })
	}
	err = s.intake.RunShard(ctx, t.describe(name))
	t.store.flush()
	fail(err)
	background.Wait()
	if err == nil {
		err = context.Cause(ctx)
	}
	return err
}

func (t *tenure) space() layout.Route {
	return layout.Route{Space: plugs.Space{Store: t.store, Prefix: t.store.cache.rows.Prefix}}
}

// describe returns the shard as the engine runs it.
func (t *tenure) describe(name string) connector.Shard {
	described := connector.Shard{Name: name, Space: t.space().Space, Source: t, Adopt: t.adopt}
	t.reader.decode = newDecoder(t.Topic, t.partition, t.env.Load().Limits).decode
	switch {
	case t.rekeys():
		t.store.transactor.learn(t.repartition)
		described.Rekey = &rekeyer{tenure: t}
	case t.topic == t.repartition:
		t.reader.decode, described.Owns = decodeRekeyed, t.hashesHere(javaPartitioner)
	case t.Partitioner != "":
		described.Check, described.Owns = t.checkKey(t.partition), t.hashesHere(t.Partitioner)
	default:
		described.Check, described.Owns = t.checkKey(t.partition), t.hasState
	}
	return described
}

func (t *tenure) hashesHere(partitioner string) func([]byte) bool {
	return func(key []byte) bool {
		return partitioners[partitioner](append([]byte{}, key...), int(t.topic.partitions)) == int(t.partition)
	}
}

// hasState stands in for a hash that the file does not name: a key is where some module has state for it.
func (t *tenure) hasState(key []byte) bool {
	states, has := t.space().Rows(layout.State), t.topic.partitions == 1
	for from := states.Prefix; !has && from != nil; {
		var module plugs.Space
		// A store that fails has stopped the host.
		_ = states.Scan(from, states.End(), func(row, _ []byte) bool {
			cell, _ := layout.ReadCell(row[len(states.Prefix):])
			module = t.space().Of(layout.State, cell.Module)
			return false
		})
		if from = module.End(); from != nil {
			rows := module.Within(plugs.AppendSized(nil, key))
			_ = rows.Scan(rows.Prefix, rows.End(), func(_, _ []byte) bool { has = true; return false })
		}
	}
	return has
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
		var writes plugs.Writes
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
	if err := t.reader.run(ctx, t.store.transactor.Client, intake, t.floor, t.reading); ctx.Err() == nil {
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

// adopt takes a sink into the shard's transactions, if the shard's client can write what it would.
func (t *tenure) adopt(settings connector.SinkSettings) connector.Sink {
	if sink, ok := settings.(*sinkSettings); ok && t.sameLogin(&sink.Cluster) {
		return &adopted{outlet: outlet{sinkSettings: sink}, tenure: t}
	}
	return nil
}

type adopted struct {
	outlet
	tenure *tenure
}

// Send only drafts the records, which point into the outputs. The write that follows it commits them.
func (a *adopted) Send(_ context.Context, outputs []connector.Output) error {
	store := a.tenure.store
	ctx, cancel := outlast(store.ctx, drainTimeout, sendTimeout)
	defer cancel()
	a.unordered = a.tenure.env.Load().Unordered
	return a.address(ctx, store.transactor.producer, outputs, func(to *topic, output *connector.Output) {
		a.add(&store.output, to, output)
	})
}

func (*adopted) Close() error { return nil }
