package kafka

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/pluglane/pluglane/internal/connector"
)

func (s *session) findTopics(ctx context.Context) (err error) {
	if s.input, err = s.find(ctx, s.client, wanted{name: s.Topic}); err != nil {
		return err
	}
	commits, err := committed(ctx, s.client, s.Group, s.input)
	if err != nil {
		return err
	}
	var was placement
	for _, c := range commits {
		if c.Partitions > 0 {
			was = c.placement
		}
	}
	s.placement = placement{s.wayFor(s.env.Load()), s.input.partitions}
	switch {
	case s.placement.Way != plainly:
	case was.Way == "":
		s.placement.Partitions = 0
		return nil
	default:
		// The group's topics may still hold messages, so it goes on as it began.
		s.placement.Way = was.Way
	}
	if s.placement.Way == repartitioned && was.Way != directly {
		if err := s.findRepartition(ctx, was.Partitions); err != nil {
			return err
		}
	}
	if was.Way != "" {
		if err := s.placement.mustBe(was); err != nil {
			return err
		}
	}
	if s.changelog, err = s.findChangelog(ctx, changelogSuffix, s.placement.Partitions); err != nil {
		return err
	}
	if s.changelog.partitions != s.placement.Partitions {
		return s.placement.mustBe(placement{s.placement.Way, s.changelog.partitions})
	}
	return nil
}

func (s *session) findRepartition(ctx context.Context, partitions int32) (err error) {
	if partitions == 0 {
		partitions = s.input.partitions
	}
	limits := s.env.Load().Limits
	largest := min(int(limits.MessageSize+limits.HeaderSize+2*limits.KeySize), largestBatch)
	// Nothing expires unread: what has been read is purged.
	s.repartition, err = s.find(ctx, s.client, wanted{s.ownTopic(repartitionSuffix), partitions, map[string]*string{
		cleanupPolicy: new("delete"), "retention.ms": new("-1"), "retention.bytes": new("-1"),
		"segment.bytes": new(segmentSize), "max.message.bytes": new(strconv.Itoa(largest)),
	}})
	if err != nil {
		return err
	}
	if s.repartition.compacted() {
		return connector.Fatal(fmt.Errorf("the topic %s is compacted, which would lose messages; set its %s to delete", s.repartition.name, cleanupPolicy))
	}
	s.placement.Partitions = s.repartition.partitions
	s.rekeyLog, err = s.findChangelog(ctx, repartitionSuffix+changelogSuffix, s.input.partitions)
	if err != nil || s.rekeyLog.partitions >= s.input.partitions {
		return err
	}
	grown := fmt.Errorf("the topic %s has grown to %d partitions, and %s needs as many", s.Topic, s.input.partitions, s.rekeyLog.name)
	if !s.Create {
		return fmt.Errorf("%w; add them, or set create = true", grown)
	}
	added, err := kadm.NewClient(s.client).UpdatePartitions(ctx, int(s.input.partitions), s.rekeyLog.name)
	return errors.Join(fmt.Errorf("%w; adding them", grown), err, added.Error())
}

// Only a closed segment is compacted or purged, so small ones keep a restore short.
const segmentSize = "67108864"

func (s *session) findChangelog(ctx context.Context, suffix string, partitions int32) (*topic, error) {
	t, err := s.find(ctx, s.client, wanted{s.ownTopic(suffix), partitions, map[string]*string{
		cleanupPolicy: new("compact"), "segment.bytes": new(segmentSize),
	}})
	if err == nil && t.cleanup != "compact" && t.cleanup != "" {
		err = connector.Fatal(fmt.Errorf("the topic %s has %s=%s, which would lose state; set it to compact", t.name, cleanupPolicy, t.cleanup))
	}
	return t, err
}
