package kafka

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"hash/fnv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/plugs"
)

// A way is how a group reads its topic.
type way string

const (
	plainly       way = "plain"         // it keeps no state
	directly      way = "direct"        // a key's state is with its partition of the topic
	repartitioned way = "repartitioned" // a key's state is with its partition of a topic of the group's own
)

const (
	changelogSuffix   = "-changelog"
	repartitionSuffix = "-repartition"
)

// wayFor returns the way that a route needs.
func (s *sourceSettings) wayFor(env *connector.Env) way {
	switch {
	case !env.Stateful:
		return plainly
	case s.Repartition || len(env.Key) == 0:
		return repartitioned
	case s.Partitioner != "" || len(env.Key) == 1 && env.Key[0].String() == recordKey.String():
		return directly
	}
	return repartitioned
}

// A placement says where each key's state is. It cannot change while there is any.
type placement struct {
	Way        way   `json:"way"`
	Partitions int32 `json:"partitions,omitzero"`
}

func (p placement) String() string {
	if p.Way == directly {
		return fmt.Sprintf("with the %d partitions of the topic", p.Partitions)
	}
	return fmt.Sprintf("in %d partitions, after repartitioning", p.Partitions)
}

func (p placement) mustBe(was placement) error {
	if was == p {
		return nil
	}
	return connector.Fatal(fmt.Errorf("the group keeps its state %s, and would now look for it %s; "+
		"undo the change, or name a new group, which builds its state from the start of the topic", was, p))
}

const javaPartitioner = "murmur2"

// The partitioners of Java's client, of librdkafka and of Sarama.
var partitioners = map[string]func(key []byte, partitions int) int{
	javaPartitioner: func(key []byte, partitions int) int {
		return murmur2.Partition(&kgo.Record{Key: key}, partitions)
	},
	"crc32": func(key []byte, partitions int) int { return int(crc32.ChecksumIEEE(key) % uint32(partitions)) },
	"fnv1a": kgo.SaramaCompatHasher(func(key []byte) uint32 {
		hash := fnv.New32a()
		_, _ = hash.Write(key) // it never fails
		return hash.Sum32()
	}),
}

// The client has its hash only as a partitioner, which keeps no state for a record with a key.
var murmur2 = kgo.StickyKeyPartitioner(nil).ForTopic("")

// checkKey fails a message that was read directly, if its key's state may be in another partition.
func (s *session) checkKey(partition int32) func([]byte, *plugs.Message) error {
	hash, partitions := partitioners[s.Partitioner], int(s.input.partitions)
	return func(key []byte, arrived *plugs.Message) error {
		if partitions == 1 || !s.env.Load().Stateful {
			return nil
		}
		if hash != nil {
			if home := hash(key, partitions); home != int(partition) {
				return fmt.Errorf("the record is in partition %d, and %s puts its key in %d; "+
					"mend the producer or the source's partitioner, or remove that to repartition", partition, s.Partitioner, home)
			}
			return nil
		}
		if own, _ := arrived.Identity(recordKey); !bytes.Equal(own, key) {
			return fmt.Errorf("the key is not the record's own (%.80q), so its state may be in any partition; set repartition = true on the source", own)
		}
		return nil
	}
}
