package kafka

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// read shows a partition's committed records to take, from an offset on, for as long as it wants more.
// take must keep nothing of them.
func (t *topic) read(ctx context.Context, client *kgo.Client, partition int32, from int64, take func([]*kgo.Record) (more bool, err error)) error {
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{t.name: {partition: kgo.NewOffset().At(from)}})
	defer client.RemoveConsumePartitions(map[string][]int32{t.name: {partition}})
	for {
		fetches := client.PollFetches(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		for _, fetch := range fetches {
			for _, fetched := range fetch.Topics {
				for _, part := range fetched.Partitions {
					switch {
					case errors.Is(part.Err, kerr.UnknownTopicID), fetched.TopicID != t.id && fetched.TopicID != [16]byte{}:
						return t.changed()
					case part.Err != nil:
						return fmt.Errorf("reading %s: %w", partitionName(t, partition), part.Err)
					case len(part.Records) == 0:
						continue
					case part.Records[0].Offset < from:
						return fmt.Errorf("%s has gone back to offset %d", partitionName(t, partition), part.Records[0].Offset)
					}
					from = part.Records[len(part.Records)-1].Offset + 1
					if more, err := take(part.Records); !more || err != nil {
						return err
					}
					for _, record := range part.Records {
						record.Recycle()
					}
				}
			}
		}
	}
}

// readOptions have a client report an offset that is out of range, where it would choose another. The more
// partitions a host may have to read, the less it fetches of each.
func readOptions(partitions int32) []kgo.Opt {
	const total, least, most = 4 << 20, 64 << 10, 1 << 20
	return []kgo.Opt{
		kgo.ConsumeResetOffset(kgo.NoResetOffset()), kgo.WithPools(fetchPools{}),
		kgo.FetchMaxPartitionBytes(min(max(total/partitions, least), most)),
	}
}

// fetchPools reuse the memory of fetched records, which would be most of the collector's work.
type fetchPools struct{}

var (
	recordPool pool[kgo.Record]
	bytePool   pool[byte]
)

func (fetchPools) GetRecords(count int) []kgo.Record { return recordPool.get(count) }
func (fetchPools) PutRecords(records []kgo.Record)   { recordPool.put(records) }
func (fetchPools) PutDecompressBytes(data []byte)    { bytePool.put(data) }

func (fetchPools) GetDecompressBytes(compressed []byte, _ kgo.CompressionCodecType) []byte {
	return bytePool.get(3 * len(compressed))
}

// A pool has a list for each power of two, as the client clears all of a slice, however little it used.
type pool[T any] [bits.UintSize]sync.Pool

func (p *pool[T]) get(count int) []T {
	class := bits.Len(uint(count))
	if kept, ok := p[class].Get().(*[]T); ok {
		return (*kept)[:0]
	}
	return make([]T, 0, 1<<class)
}

func (p *pool[T]) put(slice []T) {
	if cap(slice) > 0 {
		p[bits.Len(uint(cap(slice)))-1].Put(&slice)
	}
}
